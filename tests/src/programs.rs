//! Finding programs, and running them to their end.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, mpsc};
use std::{env, thread};

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::PATIENCE;

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("tests/ is inside the workspace")
}

pub(crate) fn tool_dir() -> PathBuf {
    env::var_os("CADASTRE_TOOLS")
        .map_or_else(|| workspace().join(".tools"), PathBuf::from)
        .join("env/bin")
}

fn binary_dir() -> PathBuf {
    if let Some(dir) = env::var_os("CADASTRE_BIN_DIR") {
        return dir.into();
    }
    let mut dir = env::current_exe().expect("the path of this executable");
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    dir
}

/// A program that `make tools` installs, such as `etcd`, `helm` or `grpcurl`.
pub fn tool(name: &str) -> PathBuf {
    let path = tool_dir().join(name);
    assert!(path.exists(), "{} is missing: run `make tools`", path.display());
    path
}

/// One of Cadastre's binaries: from `CADASTRE_BIN_DIR`, or else from the build that this one is part of.
pub fn binary(name: &str) -> PathBuf {
    let path = binary_dir().join(name);
    assert!(path.exists(), "{} is missing: run `cargo build --workspace`", path.display());
    path
}

/// A folder that is removed on drop. It is in memory, where fsync is free, if there is room.
pub fn scratch_dir() -> TempDir {
    const MEMORY: &str = "/dev/shm";
    // An etcd takes 128 MB at once, and a container's /dev/shm has 64 MB.
    let roomy = rustix::fs::statvfs(MEMORY).is_ok_and(|fs| fs.f_bavail * fs.f_frsize > 2 << 30);
    scratch_dir_in(&if roomy { MEMORY.into() } else { env::temp_dir() })
}

/// A folder that is removed on drop, on the disk that holds the build.
pub fn disk_dir() -> TempDir {
    scratch_dir_in(&binary_dir())
}

fn scratch_dir_in(parent: &Path) -> TempDir {
    tempfile::Builder::new().prefix("cadastre-lab-").tempdir_in(parent).expect("a scratch folder")
}

/// A command line, which can be [run](Program::run) to its end or [spawned](Program::spawn).
///
/// It does not inherit the caller's `CADASTRE_*` settings, proxy, cluster, cloud or database. Cadastre's binaries and
/// the tools come first on its `PATH`.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    pub(crate) args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    stdin: Vec<u8>,
}

impl Program {
    /// Any program, by its path or by its name on `PATH`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), args: Vec::new(), env: Vec::new(), stdin: Vec::new() }
    }

    /// See [`binary`].
    pub fn binary(name: &str) -> Self {
        Self::new(binary(name))
    }

    /// See [`tool`].
    pub fn tool(name: &str) -> Self {
        Self::new(tool(name))
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    /// Adds `name=value` as one argument.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut flag = OsString::from(format!("{name}="));
        flag.push(value);
        self.arg(flag)
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets what [`Program::run`] writes to its standard input.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Runs it under another command, such as `["ip", "netns", "exec", "node-1"]`.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        let (first, rest) = wrapper.split_first().expect("a command to run under");
        let inner = std::mem::replace(&mut self.path, first.into());
        self.args.splice(0..0, rest.iter().map(OsString::from).chain([inner.into()]));
        self
    }

    /// Runs it to its end, whatever its exit status.
    pub async fn run(self) -> Output {
        let mut command = tokio::process::Command::from(self.command());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut child =
            command.spawn().unwrap_or_else(|error| panic!("cannot start `{self}`: {error}"));
        let mut stdin = child.stdin.take().expect("a pipe");
        let input = &self.stdin;
        // A program may end without reading its input.
        let feed = async move { stdin.write_all(input).await.ok() };
        let (_, output) =
            tokio::time::timeout(PATIENCE, async { tokio::join!(feed, child.wait_with_output()) })
                .await
                .unwrap_or_else(|_| panic!("`{self}` still runs after {PATIENCE:?}"));
        let output = output.expect("the program's output");
        Output {
            command: self.to_string(),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }

    /// The command, set up so that the kernel kills it when the thread that started it ends.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "--"]).arg(&self.path).args(&self.args);
        for (name, _) in env::vars_os() {
            let upper = name.to_string_lossy().to_uppercase();
            if upper.starts_with("CADASTRE_")
                || upper.starts_with("KUBERNETES_")
                || upper.starts_with("AZURE_")
                || upper.starts_with("IDENTITY_")
                || upper.starts_with("PG")
                || upper.ends_with("_PROXY")
            {
                command.env_remove(name);
            }
        }
        // For the lab's own programs, such as the demo.
        command.envs(
            env::vars_os()
                .filter(|(name, _)| name == "CADASTRE_TOOLS" || name == "CADASTRE_BIN_DIR"),
        );
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = [binary_dir(), tool_dir()].into_iter().chain(env::split_paths(&inherited));
        let path = env::join_paths(path.chain(["/usr/sbin".into(), "/sbin".into()]))
            .expect("a valid PATH");
        command.env("PATH", path).env("KUBECONFIG", "/dev/null").envs(self.env.iter().cloned());
        command
    }

    pub(crate) fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name())?;
        self.args.iter().try_for_each(|arg| write!(f, " {}", arg.display()))
    }
}

/// Starts `command` from a thread that lasts as long as this process, and so ties its life to ours.
pub(crate) fn spawn_for_life(command: Command) -> std::io::Result<std::process::Child> {
    type Request = (Command, mpsc::Sender<std::io::Result<std::process::Child>>);
    static PARENT: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        thread::spawn(move || {
            for (mut command, reply) in requests {
                reply.send(command.spawn()).ok();
            }
        });
        sender
    });
    let (reply, child) = mpsc::channel();
    PARENT.send((command, reply)).expect("the parent thread never ends");
    child.recv().expect("the parent thread always replies")
}

/// What a program that has ended left behind.
#[derive(Debug)]
pub struct Output {
    command: String,
    /// The exit status, or `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts that it succeeded, and gives its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        let Self { command, code, stdout, stderr } = self;
        assert_eq!(code, Some(0), "`{command}` failed:\n{stdout}{stderr}");
        stdout
    }

    /// Asserts that it exited with an error, and gives its standard error.
    #[track_caller]
    pub fn failure(self) -> String {
        let Self { command, code, stdout, stderr } = self;
        assert!(
            code.is_some_and(|code| code != 0),
            "`{command}` ended with {code:?}:\n{stdout}{stderr}"
        );
        assert!(!stderr.contains("panicked at"), "`{command}` panicked:\n{stderr}");
        stderr
    }

    /// Asserts that it succeeded, and parses its standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        serde_json::from_str(&stdout)
            .unwrap_or_else(|error| panic!("not JSON ({error}):\n{stdout}"))
    }
}

//! Long-running children.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::programs::spawn_for_life;
use crate::{Program, eventually};

/// How much of each log a failing test shows.
const LOG_TAIL_LINES: usize = 40;

/// A running program. It is killed when this is dropped, or when this process ends in any way.
pub struct Process {
    program: Mutex<Program>,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Program {
    /// Starts it in the background, with both of its outputs going to a log.
    pub fn spawn(self) -> Process {
        let prefix = format!("cadastre-lab-{}-", self.name());
        let log = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(".log")
            .append(true)
            .tempfile()
            .expect("a log");
        Process { child: Mutex::new(launch(&self, &log)), program: Mutex::new(self), log }
    }
}

fn launch(program: &Program, log: &NamedTempFile) -> Child {
    let output = || log.as_file().try_clone().expect("a handle on the log");
    let mut command = program.command();
    // In a group of its own, it does not see the terminal's Ctrl-C, and its owner decides how it ends.
    command.stdin(Stdio::null()).stdout(output()).stderr(output()).process_group(0);
    spawn_for_life(command).unwrap_or_else(|error| panic!("cannot start `{program}`: {error}"))
}

impl Process {
    /// The id of the current run.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().expect("the status of our own child")
    }

    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Waits for it to end by itself.
    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name()), async || {
            self.exit_status().context("it still runs")
        })
        .await
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        // Both fail only if it has already gone.
        child.kill().ok();
        child.wait().ok();
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// Sends SIGSTOP.
    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    /// Sends SIGCONT.
    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Until it is reaped, its id cannot pass to another process.
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("a signal to our own child");
        }
    }

    /// Kills it if it runs, and starts it again. Does not wait until it serves.
    pub fn restart(&self) {
        self.kill();
        *self.child.lock() = launch(&self.program.lock(), &self.log);
    }

    /// [`Process::restart`], with each of `flags` (`--name=value`) added or replacing its namesake.
    pub fn restart_with(&self, flags: &[&str]) {
        {
            let args = &mut self.program.lock().args;
            let name = |flag: &str| flag.split('=').next().map(str::to_owned);
            args.retain(|arg| flags.iter().all(|flag| name(flag) != name(&arg.to_string_lossy())));
            args.extend(flags.iter().map(Into::into));
        }
        self.restart();
    }

    /// All that it has printed, over all of its runs.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_path()).unwrap_or_default()).into()
    }

    /// The file that holds [`Process::log`].
    pub fn log_path(&self) -> &Path {
        self.log.path()
    }

    /// Waits until it has printed `text`.
    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} to print {text:?}", self.name()), async || {
            ensure!(self.log().contains(text), "it has not");
            Ok(())
        })
        .await;
    }

    /// [`eventually`], but fails at once if the process ends.
    pub async fn wait_until<T>(
        &self,
        what: &str,
        mut check: impl AsyncFnMut() -> anyhow::Result<T>,
    ) -> T {
        let what = format!("{} {what}", self.name());
        eventually(&what, async || {
            if let Some(status) = self.exit_status() {
                panic!("waited for {what}, but it ended with {status}");
            }
            check().await
        })
        .await
    }

    /// The bytes that it has resident now.
    pub fn memory(&self) -> f64 {
        self.status_bytes("VmRSS:")
    }

    /// The most bytes that this run has had resident.
    pub fn peak_memory(&self) -> f64 {
        self.status_bytes("VmHWM:")
    }

    /// The seconds of CPU that this run has used.
    pub fn cpu_seconds(&self) -> f64 {
        /// Linux reports times in these units, whatever its own clock.
        const TICKS_A_SECOND: f64 = 100.0;
        let stat = self.proc_file("stat");
        let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let user_and_system = after_name.skip(11).take(2).flat_map(str::parse::<f64>);
        user_and_system.sum::<f64>() / TICKS_A_SECOND
    }

    fn status_bytes(&self, field: &str) -> f64 {
        let status = self.proc_file("status");
        let kibibytes = status.split_whitespace().skip_while(|word| *word != field).nth(1);
        1024.0 * kibibytes.and_then(|it| it.parse::<f64>().ok()).expect("a running process")
    }

    fn proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.pid())).expect("a running process")
    }

    fn name(&self) -> String {
        self.program.lock().name()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let state = self.exit_status().map_or("running".into(), |status| status.to_string());
        self.kill();
        if std::thread::panicking() {
            self.log.disable_cleanup(true);
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            // The control plane is talkative and seldom at fault.
            let quiet = state == "running" && matches!(&*self.name(), "etcd" | "kube-apiserver");
            let tail = &lines[lines.len().saturating_sub(if quiet { 0 } else { LOG_TAIL_LINES })..];
            eprintln!(
                "---- {} ({state}): {}\n{}",
                self.name(),
                self.log_path().display(),
                tail.join("\n")
            );
        }
    }
}

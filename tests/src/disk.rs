//! A small file system that can be filled. It is mounted in a namespace of its own, so it needs no
//! root and goes when its process does.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::PathBuf,
};

use tempfile::TempDir;

use crate::{Process, Program, scratch_dir};

pub struct Disk {
    process: Process,
    mount_point: TempDir,
}

impl Disk {
    pub async fn mount() -> Self {
        let mount_point = scratch_dir();
        let script =
            r#"mount -t tmpfs -o size=96m tmpfs "$0" && echo mounted && exec tail -f /dev/null"#;
        let program =
            Program::new("unshare").args(["--map-root-user", "--mount", "sh", "-c", script]);
        let process = program.arg(mount_point.path()).spawn();
        process.wait_for_log("mounted\n").await;
        Self { process, mount_point }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/root{}/{name}", self.process.pid(), self.mount_point.path().display())
            .into()
    }

    /// Runs a program with the disk as its working folder, for one that would resolve [`Disk::path`] away.
    pub fn enter(&self, program: Program) -> Program {
        let (pid, folder) =
            (self.process.pid().to_string(), self.mount_point.path().to_string_lossy());
        program.under(&[
            "nsenter",
            "--user",
            "--mount",
            "--preserve-credentials",
            "--target",
            &pid,
            "env",
            "-C",
            &folder,
        ])
    }

    pub fn fill(&self) {
        let mut ballast = File::create(self.path("ballast")).expect("a file");
        let filled = io::copy(&mut io::repeat(0).take(1 << 30), &mut ballast);
        assert_eq!(filled.map_err(|error| error.kind()), Err(ErrorKind::StorageFull));
    }

    pub fn make_room(&self) {
        fs::remove_file(self.path("ballast")).expect("the ballast");
    }
}

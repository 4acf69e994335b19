//! A wall clock of a program's own, which can be stepped while its monotonic clock runs on.

use std::{env, fs, path::PathBuf};

use tempfile::TempDir;

use crate::{Program, programs::tool_dir, scratch_dir};

/// A clock that starts out right. libfaketime shows it to the programs that are put on it.
pub struct FakeClock(TempDir);

impl Default for FakeClock {
    fn default() -> Self {
        let clock = Self(scratch_dir());
        clock.set(0);
        clock
    }
}

impl FakeClock {
    fn file(&self) -> PathBuf {
        self.0.path().join("offset")
    }

    /// Makes it this many seconds ahead.
    pub fn set(&self, seconds: i64) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, format!("{seconds:+}\n")).expect("a file");
        fs::rename(draft, self.file()).expect("a file");
    }

    /// Puts a program on it.
    pub fn drive(&self, program: Program) -> Program {
        let library = format!(
            "../faketime/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
            env::consts::ARCH
        );
        let library = tool_dir().join(library);
        assert!(library.exists(), "{} is missing: run `make tools`", library.display());
        program
            .env("LD_PRELOAD", library)
            .env("FAKETIME_TIMESTAMP_FILE", self.file())
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1")
    }
}

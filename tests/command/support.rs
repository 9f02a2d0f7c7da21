//! Running the command.

use std::path::PathBuf;
use std::process::Command;
use std::{fs, thread};

pub const GA_RS: &str = env!("CARGO_BIN_EXE_ga-rs");

/// An empty folder of the calling test's own, with a space in its name.
pub fn folder() -> PathBuf {
    let test = thread::current().name().unwrap().replace("::", " ");
    let folder = harness::scratch().join(test);
    fs::remove_dir_all(&folder).ok();
    fs::create_dir(&folder).unwrap();
    folder
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the command in `folder`, with no launcher.
pub fn ga_rs(folder: &std::path::Path, arguments: &[&str]) -> Ran {
    let mut command = Command::new("timeout");
    command.args(["120", GA_RS]).args(arguments);
    let output = command.current_dir(folder).output().unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

impl Ran {
    #[track_caller]
    pub fn assert_exit(&self, code: i32) -> &Ran {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        self
    }

    /// Panics unless the command gave up, and named the cause.
    #[track_caller]
    pub fn assert_refusal(&self, cause: &str) {
        assert!(self.assert_exit(2).stderr.contains(cause), "{self:?}");
    }
}

/// The JSON object that a job printed, amid its progress and the launcher's remarks.
pub fn json_in(outcome: &harness::Outcome) -> serde_json::Value {
    let lines = outcome.output.lines().skip_while(|&line| line != "{");
    let text: String = lines
        .filter(|line| line.starts_with(['{', ' ', '}']))
        .collect();
    let value = serde_json::Deserializer::from_str(&text).into_iter().next();
    value
        .and_then(Result::ok)
        .unwrap_or_else(|| panic!("no JSON in:\n{}", outcome.output))
}

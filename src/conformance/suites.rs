//! What is known of the test programs of ARMCI-MPI and of Global Arrays 5.9.

#![forbid(unsafe_code)]

use super::Status;
use std::ops::RangeInclusive;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// This test gets from a NULL address, which the library must refuse.
const MUST_ABORT: &str = "test_assert";

/// The exit codes for a program that cannot be executed, and for a program that is not found.
const NOT_STARTED: [i32; 2] = [126, 127];

/// A shell or a launcher whose child dies of a signal exits with this number plus the signal's.
const SIGNAL_BASE: i32 = 128;

/// How many characters of a line a verdict quotes.
const QUOTED_CHARACTERS: usize = 200;

/// A phrase by which a program says that it needs more or fewer ranks.
struct RanksNeeded {
    phrase: &'static str,
    ranks: RangeInclusive<u32>,
}

/// After such a phrase, some programs exit 0 and some abort. A program's name would not tell what the
/// program needs, because the suites share names such as `test_groups`.
#[rustfmt::skip]
const RANKS_NEEDED: [RanksNeeded; 8] = [
    RanksNeeded { phrase: "with at least 2 processes", ranks: 2..=u32::MAX },
    RanksNeeded { phrase: "requires at least two processes", ranks: 2..=u32::MAX },
    RanksNeeded { phrase: "usage: 2 <= processes < 8", ranks: 2..=8 },
    RanksNeeded { phrase: "usage: 2 <= processes", ranks: 2..=u32::MAX },
    RanksNeeded { phrase: "needs at least 4 processors", ranks: 4..=u32::MAX },
    RanksNeeded { phrase: "4 ga processes", ranks: 4..=4 },
    RanksNeeded { phrase: "exactly 8 processors", ranks: 8..=8 },
    RanksNeeded { phrase: "test works for up to", ranks: 1..=128 },
];

impl RanksNeeded {
    fn describe(&self) -> String {
        let least = *self.ranks.start();
        let most = *self.ranks.end();
        if most == u32::MAX {
            format!("needs at least {least} ranks")
        } else if least == most {
            format!("needs {least} ranks")
        } else {
            format!("needs {least} to {most} ranks")
        }
    }
}

/// Many programs print one of these, as whole words, and still exit 0.
const FAILURES: [&str; 13] = [
    "fail",
    "fails",
    "failed",
    "failure",
    "error",
    "errors",
    "mismatch",
    "wrong",
    "not ok",
    "not successful",
    "bad values",
    "disagreements",
    "was null",
];

/// Parts of lines that hold one of [`FAILURES`] although the job passes. They come from transp1D, the
/// solvers, testc and Open MPI's launcher.
const HARMLESS: [&str; 5] = [
    "no errors",
    " residual: ",
    " error= ",
    "error=0.000000",
    "warning: setpgid(",
];

const CRASHES: [&str; 3] = [
    "segmentation fault",
    "bus error",
    "error while loading shared",
];

/// Why a program that was found in a folder is not run.
pub fn reason_to_skip(name: &str, ranks: u32) -> Option<&'static str> {
    match name {
        "test2" if !ranks.is_multiple_of(4) => {
            Some("its expected values need a multiple of 4 ranks")
        }
        "ga_lu" if ranks % 2 == 1 => Some("needs an even number of ranks"),
        "cg" | "d2test" => Some("needs input"),
        "big" | "gatscat" | "gs_ran" | "ipc_clean" | "random" => {
            Some("its own suite leaves it out")
        }
        _ => None,
    }
}

/// Whether `line` holds `words`, and not merely as a part of longer words.
fn has_words(line: &str, words: &str) -> bool {
    let in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    line.match_indices(words).any(|(start, _)| {
        let before = &line[..start];
        let after = &line[start + words.len()..];
        !before.ends_with(in_word) && !after.starts_with(in_word)
    })
}

/// Whether a job that failed ended itself, with an exit code or by `abort`.
fn is_abort(status: ExitStatus) -> bool {
    let Some(code) = status.code() else {
        return status.signal() == Some(libc::SIGABRT);
    };
    let signal = code - SIGNAL_BASE;
    if (1..=libc::SIGRTMAX()).contains(&signal) {
        return signal == libc::SIGABRT;
    }
    !NOT_STARTED.contains(&code)
}

pub struct Verdict {
    pub status: Status,
    pub reason: String,
}

impl Verdict {
    fn passed(reason: String) -> Verdict {
        Verdict {
            status: Status::Passed,
            reason,
        }
    }

    fn skipped(reason: String) -> Verdict {
        Verdict {
            status: Status::Skipped,
            reason,
        }
    }

    pub fn failed(reason: String) -> Verdict {
        Verdict {
            status: Status::Failed,
            reason,
        }
    }
}

/// What a program's output has shown so far.
#[derive(Default)]
pub struct Evidence {
    /// The number of ranks that the job is meant to have.
    ranks: u32,
    /// The first sign of a failure.
    failure: Option<String>,
    /// Set if the program has said that it needs another number of ranks.
    reason_to_skip: Option<String>,
    /// The first sign of a crash.
    crash: Option<String>,
    /// Whether a failure has been announced and is still to come, as in tests of memory limits.
    expects_failure: bool,
}

impl Evidence {
    pub fn new(ranks: u32) -> Evidence {
        Evidence {
            ranks,
            ..Evidence::default()
        }
    }

    pub fn read(&mut self, line: &str) {
        let lower = line.to_lowercase();
        let holds_any = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let quoted = || {
            line.trim()
                .chars()
                .take(QUOTED_CHARACTERS)
                .collect::<String>()
        };
        if lower.contains("should fail") {
            self.expects_failure = true;
        } else if self.expects_failure && lower.trim() == "failure" {
            self.expects_failure = false;
        } else if let Some(needed) = RANKS_NEEDED
            .iter()
            .find(|needed| lower.contains(needed.phrase))
        {
            if needed.ranks.contains(&self.ranks) {
                // The number asked for would do, so the launcher must have started another number.
                let ranks = self.ranks;
                let cause = || format!("was to have {ranks} ranks, but printed: {}", quoted());
                self.failure.get_or_insert_with(cause);
            } else {
                self.reason_to_skip = Some(needed.describe());
            }
        } else if holds_any(&CRASHES) {
            self.crash
                .get_or_insert_with(|| format!("crashed: {}", quoted()));
        } else if FAILURES.iter().any(|words| has_words(&lower, words)) && !holds_any(&HARMLESS) {
            self.failure
                .get_or_insert_with(|| format!("printed: {}", quoted()));
        }
    }

    /// The verdict on a program that ended within its time limit.
    pub fn judge(self, name: &str, status: ExitStatus) -> Verdict {
        if let Some(reason) = self.reason_to_skip {
            return Verdict::skipped(reason);
        }
        if let Some(crash) = self.crash {
            return Verdict::failed(crash);
        }
        if name == MUST_ABORT {
            if status.success() {
                return Verdict::failed("must abort, but exited 0".into());
            }
            if is_abort(status) {
                return Verdict::passed("aborted, as it must".into());
            }
        }
        match self.failure {
            None if status.success() => Verdict::passed(String::new()),
            None => Verdict::failed(status.to_string()),
            Some(failure) if status.success() => Verdict::failed(failure),
            Some(failure) => Verdict::failed(format!("{status}; {failure}")),
        }
    }
}

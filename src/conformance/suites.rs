//! What is known of the test programs of ARMCI-MPI and of Global Arrays 5.9.

#![forbid(unsafe_code)]

use super::Status;
use std::ops::RangeInclusive;
use std::process::ExitStatus;

/// It gets from a NULL address, which the library must refuse.
const MUST_ABORT: &str = "test_assert";

/// Programs that say in one of these phrases that they need more or fewer ranks. Some then exit 0
/// and some abort. The suites share names such as `test_groups`, so a name would not tell.
const RANKS_NEEDED: [(&str, RangeInclusive<u32>); 8] = [
    ("with at least 2 processes", 2..=u32::MAX),
    ("requires at least two processes", 2..=u32::MAX),
    ("usage: 2 <= processes < 8", 2..=8),
    ("usage: 2 <= processes", 2..=u32::MAX),
    ("needs at least 4 processors", 4..=u32::MAX),
    ("4 ga processes", 4..=4),
    ("exactly 8 processors", 8..=8),
    ("test works for up to", 1..=128),
];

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

/// Lines of passing jobs that hold such a word: from transp1D, the solvers, testc and Open MPI's launcher.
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

fn has_words(line: &str, words: &str) -> bool {
    let in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    line.match_indices(words).any(|(at, _)| {
        !line[..at].ends_with(in_word) && !line[at + words.len()..].starts_with(in_word)
    })
}

/// What a program's output has shown so far.
#[derive(Default)]
pub struct Signs {
    ranks: u32,
    failure: Option<String>,
    refusal: Option<String>,
    crash: Option<String>,
    /// Whether a failure has been announced and is still to come, as in tests of memory limits.
    forewarned: bool,
}

impl Signs {
    pub fn new(ranks: u32) -> Signs {
        Signs {
            ranks,
            ..Signs::default()
        }
    }

    pub fn read(&mut self, line: &str) {
        let lower = line.to_lowercase();
        let holds = |phrase: &&str| lower.contains(phrase);
        let quoted = || line.trim().chars().take(200).collect::<String>();
        if holds(&"should fail") {
            self.forewarned = true;
        } else if self.forewarned && lower.trim() == "failure" {
            self.forewarned = false;
        } else if let Some((_, needed)) = RANKS_NEEDED.iter().find(|(phrase, _)| holds(phrase)) {
            if needed.contains(&self.ranks) {
                let ranks = self.ranks;
                let cause = || format!("was to have {ranks} ranks, but printed: {}", quoted());
                self.failure.get_or_insert_with(cause);
            } else {
                self.refusal = Some(match (needed.start(), *needed.end()) {
                    (least, u32::MAX) => format!("needs at least {least} ranks"),
                    (&least, most) if least == most => format!("needs {least} ranks"),
                    (least, most) => format!("needs {least} to {most} ranks"),
                });
            }
        } else if CRASHES.iter().any(holds) {
            self.crash
                .get_or_insert_with(|| format!("crashed: {}", quoted()));
        } else if FAILURES.iter().any(|words| has_words(&lower, words))
            && !HARMLESS.iter().any(holds)
        {
            self.failure
                .get_or_insert_with(|| format!("printed: {}", quoted()));
        }
    }

    /// The verdict on a program that ended within its time limit, and the reason for it.
    pub fn judge(self, name: &str, status: ExitStatus) -> (Status, String) {
        if let Some(refusal) = self.refusal {
            return (Status::Skipped, refusal);
        }
        if let Some(crash) = self.crash {
            return (Status::Failed, crash);
        }
        match (name == MUST_ABORT, status.success(), self.failure) {
            (true, true, _) => (Status::Failed, "must abort, but exited 0".into()),
            (true, false, _) if !matches!(status.code(), Some(126 | 127 | 139)) => {
                (Status::Passed, "aborted, as it must".into())
            }
            (_, false, Some(failure)) => (Status::Failed, format!("{status}; {failure}")),
            (_, false, None) => (Status::Failed, status.to_string()),
            (false, true, Some(failure)) => (Status::Failed, failure),
            (false, true, None) => (Status::Passed, String::new()),
        }
    }
}

//! The verdicts, as a table, JSON or JUnit XML.

#![forbid(unsafe_code)]

use crate::text::escape;
use serde::{Serialize, Serializer};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Status::Passed => "passed",
            Status::Failed => "FAILED",
            Status::Skipped => "skipped",
        }
    }
}

#[derive(Serialize)]
pub struct Test {
    pub name: String,
    #[serde(serialize_with = "any_path")]
    pub program: PathBuf,
    pub status: Status,
    pub seconds: f64,
    pub reason: String,
    /// The last lines of a test that failed.
    pub output: String,
}

fn any_path<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&path.display())
}

impl Test {
    /// A test that has not been run.
    pub fn new(name: String, program: PathBuf) -> Test {
        Test {
            name,
            program,
            status: Status::Skipped,
            seconds: 0.0,
            reason: String::new(),
            output: String::new(),
        }
    }
}

#[derive(Serialize)]
pub struct Results {
    ranks: u32,
    pub passed: usize,
    pub failed: usize,
    skipped: usize,
    tests: Vec<Test>,
}

impl Results {
    pub fn new(ranks: u32, tests: Vec<Test>) -> Results {
        let count = |status| tests.iter().filter(|test| test.status == status).count();
        Results {
            ranks,
            passed: count(Status::Passed),
            failed: count(Status::Failed),
            skipped: count(Status::Skipped),
            tests,
        }
    }

    pub fn table(&self) -> String {
        let width = self
            .tests
            .iter()
            .map(|test| test.name.len())
            .fold(4, usize::max);
        let mut table = format!("{:width$}  Result   Seconds  Reason\n", "Test");
        for test in &self.tests {
            let Test {
                name,
                seconds,
                reason,
                ..
            } = test;
            let row = format!(
                "{name:width$}  {:7}  {seconds:7.1}  {reason}",
                test.status.word()
            );
            table += row.trim_end();
            table += "\n";
        }
        let Results {
            passed,
            failed,
            skipped,
            ..
        } = self;
        table + &format!("{passed} passed, {failed} failed, {skipped} skipped\n")
    }

    pub fn junit(&self) -> String {
        let Results {
            failed,
            skipped,
            tests,
            ..
        } = self;
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"ga-rs conformance\" \
             tests=\"{}\" failures=\"{failed}\" errors=\"0\" skipped=\"{skipped}\" time=\"{:.3}\">\n",
            tests.len(),
            tests.iter().map(|test| test.seconds).sum::<f64>()
        );
        for test in tests {
            let (reason, output) = (escape(&test.reason), escape(&test.output));
            let verdict = match test.status {
                Status::Passed => String::new(),
                Status::Failed => format!("<failure message=\"{reason}\">{output}</failure>"),
                Status::Skipped => format!("<skipped message=\"{reason}\"/>"),
            };
            let folder = test.program.parent().unwrap_or(Path::new(""));
            xml += &format!(
                "<testcase classname=\"{}\" name=\"{}\" time=\"{:.3}\">{verdict}</testcase>\n",
                escape(&folder.to_string_lossy()),
                escape(&test.name),
                test.seconds
            );
        }
        xml + "</testsuite>\n</testsuites>\n"
    }
}

//! The verdicts, as a table, JSON or JUnit XML.

#![forbid(unsafe_code)]

use crate::text::printable;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde::{Serialize, Serializer};
use std::io;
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
    #[serde(serialize_with = "serialize_lossily")]
    pub program: PathBuf,
    pub status: Status,
    pub seconds: f64,
    pub reason: String,
    /// The last lines of a test that failed.
    pub output: String,
}

/// By itself, serde refuses a path that is not UTF-8.
fn serialize_lossily<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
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

    fn write_junit(&self, xml: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let folder = self.program.parent().unwrap_or(Path::new(""));
        let case = xml.create_element("testcase").with_attributes([
            ("classname", &*printable(&folder.to_string_lossy())),
            ("name", &printable(&self.name)),
            ("time", &format!("{:.3}", self.seconds)),
        ]);
        let reason = printable(&self.reason);
        let output = printable(&self.output);
        let message = ("message", &*reason);
        match self.status {
            Status::Passed => case.write_empty()?,
            Status::Failed => case.write_inner_content(|xml| {
                let failure = xml.create_element("failure").with_attribute(message);
                failure.write_text_content(BytesText::new(&output))?;
                Ok(())
            })?,
            Status::Skipped => case.write_inner_content(|xml| {
                let skipped = xml.create_element("skipped").with_attribute(message);
                skipped.write_empty()?;
                Ok(())
            })?,
        };
        Ok(())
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
            .fold("Test".len(), usize::max);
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
        let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
        self.write_junit(&mut xml)
            .expect("a vector takes any bytes");
        String::from_utf8(xml.into_inner()).expect("the writer was given text") + "\n"
    }

    fn write_junit(&self, xml: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let seconds: f64 = self.tests.iter().map(|test| test.seconds).sum();
        let attributes = [
            ("name", "ga-rs conformance"),
            ("tests", &self.tests.len().to_string()),
            ("failures", &self.failed.to_string()),
            ("errors", "0"),
            ("skipped", &self.skipped.to_string()),
            ("time", &format!("{seconds:.3}")),
        ];
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuites")
            .write_inner_content(|xml| {
                let suite = xml.create_element("testsuite").with_attributes(attributes);
                suite.write_inner_content(|xml| {
                    for test in &self.tests {
                        test.write_junit(xml)?;
                    }
                    Ok(())
                })?;
                Ok(())
            })?;
        Ok(())
    }
}

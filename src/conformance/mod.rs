//! `ga-rs conformance`: runs test programs that are already built, and judges them.

mod launcher;
mod results;
mod suites;

use crate::{Result, text};
use launcher::Launcher;
use results::{Results, Status, Test};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use suites::{Evidence, Verdict};

/// Run the built test programs of ARMCI-MPI or Global Arrays, and judge them
///
/// A test fails if it exits nonzero, prints a failure or passes the time limit. test_assert must
/// abort. A test that needs another number of ranks is skipped. Start this command without mpirun.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ga-rs conformance build/global/testing --launcher 'srun -n {ranks}' --junit ga.xml"
)]
pub struct Options {
    /// Folders of test programs, or single programs. Subfolders are not searched
    #[arg(value_name = "DIR", required = true)]
    paths: Vec<PathBuf>,
    /// The ranks of each job. Give it too when the launcher fixes the number itself
    #[arg(short = 'n', long, default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    ranks: u32,
    /// The command that starts a job. Each program's path is added to it
    #[arg(long, value_name = "COMMAND", default_value = "mpiexec -n {ranks}")]
    launcher: String,
    /// The time limit of each test
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    time_limit: u32,
    /// Tests to leave out, by name
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    skip: Vec<String>,
    /// Write JUnit XML to this file too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Print JSON in place of the table
    #[arg(long)]
    json: bool,
}

/// The test's name, if `path` is a program. The names of Global Arrays' programs end in `.x`.
fn test_name(path: &Path) -> Option<String> {
    const EXECUTE_BITS: u32 = 0o111;
    let file = fs::metadata(path).ok()?;
    let is_executable = file.is_file() && file.permissions().mode() & EXECUTE_BITS != 0;
    let is_named_like_program = path.extension().is_none_or(|extension| extension == "x");
    if !is_executable || !is_named_like_program {
        return None;
    }
    Some(path.file_stem()?.to_string_lossy().into_owned())
}

fn find(path: &Path) -> Result<Vec<Test>> {
    let unreadable = |error| format!("cannot read {}: {error}", path.display());
    let mut programs = vec![path.to_owned()];
    if fs::metadata(path).map_err(unreadable)?.is_dir() {
        let entries = fs::read_dir(path).map_err(unreadable)?;
        let paths = entries.map(|entry| entry.map(|entry| entry.path()).map_err(unreadable));
        programs = paths.collect::<Result<_>>()?;
        programs.sort();
    }
    let mut tests = Vec::new();
    for program in programs {
        if let Some(name) = test_name(&program) {
            tests.push(Test::new(name, program));
        }
    }
    if tests.is_empty() {
        return Err(format!(
            "no test program in {}: build the suite first, with `make checkprogs`",
            path.display()
        ));
    }
    Ok(tests)
}

fn run_one(test: &mut Test, options: &Options, launcher: &Launcher) -> Result<()> {
    let reason = if options.skip.iter().any(|name| name.trim() == test.name) {
        Some("left out by --skip")
    } else if options.paths.contains(&test.program) {
        // The user has named this very program, so it runs whatever is known of it.
        None
    } else {
        suites::reason_to_skip(&test.name, options.ranks)
    };
    if let Some(reason) = reason {
        test.reason = reason.into();
        return Ok(());
    }
    let start = Instant::now();
    let mut evidence = Evidence::new(options.ranks);
    let program = std::path::absolute(&test.program).map_err(|error| error.to_string())?;
    let ending = launcher.run(&program, &mut |line| evidence.read(line))?;
    let verdict = match ending.status {
        Some(status) => evidence.judge(&test.name, status),
        None => Verdict::failed(format!("passed the time limit of {} s", options.time_limit)),
    };
    test.status = verdict.status;
    test.reason = verdict.reason;
    test.seconds = start.elapsed().as_secs_f64();
    if test.status == Status::Failed {
        test.output = ending.last_lines;
    }
    Ok(())
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let mut tests = Vec::new();
    for path in &options.paths {
        tests.extend(find(path)?);
    }
    let limit = Duration::from_secs(options.time_limit.into());
    let launcher = Launcher::new(&options.launcher, options.ranks, limit)?;
    let unwritable = |path: &Path, error| format!("cannot write {}: {error}", path.display());
    // The file is created first, so that a bad path is reported before the tests take their time.
    let mut junit = None;
    if let Some(path) = &options.junit {
        let file = File::create(path).map_err(|error| unwritable(path, error))?;
        junit = Some((path, file));
    }

    let count = tests.len();
    for (index, test) in tests.iter_mut().enumerate() {
        eprint!("[{}/{count}] {} ... ", index + 1, test.name);
        run_one(test, options, &launcher)?;
        eprintln!("{}", test.status.word());
        for line in test.output.lines() {
            eprintln!("    {line}");
        }
    }

    let results = Results::new(options.ranks, tests);
    if options.json {
        text::print_json(&results)?;
    } else {
        text::print(&results.table())?;
    }
    if let Some((path, mut file)) = junit {
        let written = file.write_all(results.junit().as_bytes());
        written.map_err(|error| unwritable(path, error))?;
    }
    if results.failed > 0 {
        Ok(ExitCode::FAILURE)
    } else if results.passed > 0 {
        Ok(ExitCode::SUCCESS)
    } else {
        Err("every test was skipped, so nothing was checked".into())
    }
}

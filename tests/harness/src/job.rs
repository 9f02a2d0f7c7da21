//! One MPI job: where its ranks run, and how each of them ended.

use crate::{Mpi, root, scratch};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::{env, thread};

/// A variable that is set in the ranks that [`Job::run_test`] starts, and not in the test runner.
const INSIDE: &str = "HARNESS_RANK";
/// Each rank prints this line once it has run a test's body to the end.
const BODY_RETURNED: &str = "harness: the test's body returned";
/// The exit code of a Rust program that panics.
const PANICKED: i32 = 101;
/// The exit code of `timeout` when the time limit passes.
const TIMED_OUT: i32 = 124;

/// A shell script that runs one rank, and records the rank's exit code in a new file in the folder `$0`.
/// A launcher reports only one exit code for the whole job.
///
/// If the rank dies of SIGKILL (code 137), the script kills itself in the same way. Otherwise MPICH's
/// launcher may leave the other hosts running.
const RECORD_EXIT: &str = r#""$@"; code=$?; echo $code >"$(mktemp -p "$0")"
[ $code != 137 ] || kill -9 $$; exit $code"#;

/// How to start a job.
#[derive(Clone, Debug)]
pub struct Job {
    /// A number of ranks, or one letter for each rank's host, as `tools/mpi-run` takes it.
    placement: String,
    /// The names and values of variables.
    env: Vec<(String, String)>,
    /// The time limit.
    seconds: u32,
    /// Whether the job runs in the emulated machine of `tools/rdma-guest`.
    on_verbs: bool,
}

/// How a job ended.
#[derive(Debug)]
pub struct Outcome {
    /// Standard output and error of all ranks and the launcher.
    pub output: String,
    /// The exit codes of the ranks that were not killed by the launcher, in no order.
    pub exit_codes: Vec<i32>,
    job: Job,
    launcher_succeeded: bool,
}

impl Job {
    /// `count` ranks on one host.
    pub fn ranks(count: usize) -> Job {
        Job::hosts(&count.to_string())
    }

    /// Ranks on pretend hosts, one letter per rank: `"AABB"` is two hosts of two ranks.
    ///
    /// Use this for jobs without the engine, and for tests of the default plan. Other tests name their
    /// channel, by [`over_ucx`](Self::over_ucx) or its siblings.
    pub fn hosts(placement: &str) -> Job {
        Job {
            placement: placement.into(),
            env: Vec::new(),
            seconds: 120,
            on_verbs: false,
        }
    }

    /// Pretend hosts on the `served` route over UCX, which is the default on a machine without RDMA.
    pub fn over_ucx(placement: &str) -> Job {
        Job::hosts(placement).env("GA_RS_CHANNEL", "ucx")
    }

    /// Pretend hosts on the `served` route over MPI.
    pub fn over_mpi(placement: &str) -> Job {
        Job::hosts(placement).env("GA_RS_CHANNEL", "mpi")
    }

    /// Pretend hosts on the `rma` route.
    pub fn over_rma(placement: &str) -> Job {
        let job = Job::hosts(placement).with_tcp_windows();
        job.env("GA_RS_ROUTE", "rma")
    }

    /// Pretend hosts in an emulated machine that has a verbs device, with default settings. Under
    /// Open MPI they take the `served` route over UCX, with RDMA.
    pub fn over_verbs(placement: &str) -> Job {
        Job {
            on_verbs: true,
            ..Job::hosts(placement).time_limit(1800)
        }
    }

    /// The usual one-host jobs: 1, 2, 3 and 7 ranks.
    pub fn one_host() -> Vec<Job> {
        [1, 2, 3, 7].map(Job::ranks).into()
    }

    /// Sets a variable in every rank.
    pub fn env(mut self, name: &str, value: impl ToString) -> Job {
        self.env.push((name.into(), value.to_string()));
        self
    }

    /// Lets windows span pretend hosts, which Debian's Open MPI 4 does not as installed.
    pub fn with_tcp_windows(self) -> Job {
        if Mpi::is_open_mpi_4() {
            self.env("OMPI_MCA_osc", "sm,pt2pt")
        } else {
            self
        }
    }

    /// Replaces the time limit of 120 seconds.
    pub fn time_limit(mut self, seconds: u32) -> Job {
        self.seconds = seconds;
        self
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.placement.parse().unwrap_or(self.placement.len())
    }

    /// Runs a program on every rank. Panics if the time limit passes.
    ///
    /// The ranks find their placement in `HARNESS_PLACEMENT`.
    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Outcome {
        let process = std::process::id();
        let thread = thread::current().id();
        let folder = scratch().join(format!("job.{process}.{thread:?}"));
        let codes = folder.join("codes");
        let log = folder.join("log");
        fs::create_dir_all(&codes).unwrap();
        let log_file = File::create(&log).unwrap();
        let mut command = Command::new("timeout");
        command.args(["--kill-after=10", &self.seconds.to_string()]);
        if self.on_verbs {
            command.arg(root().join("tools/rdma-guest")).arg(scratch());
        }
        let status = command
            .arg(root().join("tools/mpi-run"))
            .args([&self.placement, "sh", "-c", RECORD_EXIT])
            .arg(&codes)
            .arg("env")
            .arg(format!("HARNESS_PLACEMENT={}", self.placement))
            .args(self.env.iter().map(|(name, text)| format!("{name}={text}")))
            .arg(program)
            .args(arguments)
            .env("MPI_RUN_YIELD", "1")
            .env("OPENBLAS_NUM_THREADS", "1")
            .stdout(log_file.try_clone().unwrap())
            .stderr(log_file)
            .status()
            .expect("cannot start timeout");
        let output = String::from_utf8_lossy(&fs::read(log).unwrap()).into_owned();
        let exit_codes = recorded_exit_codes(&codes);
        fs::remove_dir_all(folder).ok();
        // `timeout` has no exit code if it had to kill the job, and so itself, with SIGKILL.
        let timed_out = matches!(status.code(), Some(TIMED_OUT) | None);
        assert!(!timed_out, "{self:?} passed its time limit:\n{output}");
        Outcome {
            output,
            exit_codes,
            job: self.clone(),
            launcher_succeeded: status.success(),
        }
    }

    /// Called in a `#[test]`: runs that test again on every rank, where it calls `body` and exits.
    pub fn run_test(&self, body: impl FnOnce()) -> Outcome {
        if env::var_os(INSIDE).is_some() {
            // Unwinding would enter collective destructors that the other ranks never reach.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                report(panic);
                std::process::exit(PANICKED);
            }));
            body();
            println!("{BODY_RETURNED}");
            std::process::exit(0);
        }
        let thread = thread::current();
        let test = thread.name().expect("a test's thread has the test's name");
        let arguments = [test, "--exact", "--nocapture", "--include-ignored", "-q"];
        let job = self.clone().env(INSIDE, 1);
        job.run(env::current_exe().unwrap(), &arguments)
    }
}

/// Reads the files that [`RECORD_EXIT`] has written in `folder`.
fn recorded_exit_codes(folder: &Path) -> Vec<i32> {
    fs::read_dir(folder)
        .unwrap()
        .filter_map(|file| fs::read_to_string(file.ok()?.path()).ok())
        .filter_map(|code| code.trim().parse().ok())
        .collect()
}

impl Outcome {
    /// Whether the launcher and every rank exited with 0.
    pub fn succeeded(&self) -> bool {
        self.launcher_succeeded && self.exit_codes == vec![0; self.job.size()]
    }

    /// Panics with the job's output unless it [`succeeded`](Self::succeeded).
    #[track_caller]
    pub fn assert_success(&self) -> &Outcome {
        let Outcome {
            job,
            exit_codes,
            output,
            ..
        } = self;
        assert!(
            self.succeeded(),
            "{job:?} ended with {exit_codes:?}:\n{output}"
        );
        self
    }

    /// Panics unless the job failed and printed each of `phrases`.
    #[track_caller]
    pub fn assert_failure(&self, phrases: &[&str]) -> &Outcome {
        let Outcome { job, output, .. } = self;
        assert!(!self.launcher_succeeded, "{job:?} did not fail:\n{output}");
        self.assert_printed(phrases)
    }

    /// Panics unless exactly these cases skipped themselves, each with a line `SKIPPED case: reason`.
    /// Passes those lines on, as [`skip`](crate::skip) does.
    #[track_caller]
    pub fn assert_skips(&self, cases: &[&str]) -> &Outcome {
        let job = &self.job;
        let mut skips = BTreeMap::new();
        for line in self.output.lines() {
            if let Some((_, rest)) = line.split_once("SKIPPED ")
                && let Some((case, reason)) = rest.split_once(": ")
            {
                skips.insert(case, reason);
            }
        }
        let skipped: BTreeSet<_> = skips.keys().collect();
        let expected = cases.iter().collect();
        assert_eq!(
            skipped, expected,
            "the cases that skipped themselves in {job:?}"
        );
        for (case, reason) in skips {
            crate::skip(&format!("on {}, {case} {reason}", job.placement));
        }
        self
    }

    /// Panics unless the job printed each of `phrases`.
    #[track_caller]
    pub fn assert_printed(&self, phrases: &[&str]) -> &Outcome {
        let Outcome { job, output, .. } = self;
        for phrase in phrases {
            let printed = output.contains(phrase);
            assert!(printed, "{job:?} did not print {phrase:?}:\n{output}");
        }
        self
    }
}

/// Called in a `#[test]`: runs `body` on every rank of each job, and panics unless all return from it.
///
/// `body` starts and ends MPI itself. A test calls this once.
#[track_caller]
pub fn on_ranks(jobs: impl IntoIterator<Item = Job>, body: impl Fn()) {
    let mut jobs = jobs.into_iter().peekable();
    assert!(jobs.peek().is_some(), "no job to run");
    for job in jobs {
        let outcome = job.run_test(&body);
        let output = &outcome.assert_success().output;
        let returned = output.matches(BODY_RETURNED).count();
        assert_eq!(returned, job.size(), "ranks that ran the test:\n{output}");
    }
}

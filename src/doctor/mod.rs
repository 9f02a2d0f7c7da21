//! `ga-rs doctor`: what a job would run on, whether it works, and what to change.

mod checks;
mod diagnosis;
mod facts;
mod problems;
mod variables;

use crate::job::Job;
use crate::{Result, text};
use diagnosis::Diagnosis;
use facts::Facts;
use rma_engine::Runtime;
use std::process::ExitCode;

/// Show how a job runs here, check that it works, and suggest remedies
///
/// Start it as you start your program: with the same launcher, options and environment.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mpirun -n 4 ga-rs doctor", after_long_help = variables::help())]
pub struct Options {
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    // These facts are read first, because starting MPI may change the environment and the limits.
    let mut facts = Facts::of_process();
    // A profile of the doctor would replace that of the user's last run.
    // SAFETY: the process has no other thread yet.
    unsafe { std::env::remove_var("GA_RS_PROFILE") };
    let job = Job::start();
    facts.host = crate::job::host_name();

    let mut latencies = Vec::new();
    match Runtime::start(&job.world) {
        Ok(runtime) => {
            facts.engine = Some(facts::Engine::of(&runtime));
            if job.is_reporter() && !options.json {
                eprintln!("Checking {} ...", text::plural(job.size(), "rank"));
            }
            match checks::run(&runtime) {
                Ok(measured) => latencies = measured,
                Err(cause) => facts.failure = Some(cause),
            }
            runtime.shutdown().map_err(|error| error.to_string())?;
        }
        Err(error) => facts.failure = Some(error.to_string()),
    }

    let all = job.gather(&facts);
    if !job.is_reporter() {
        return Ok(ExitCode::SUCCESS);
    }
    let diagnosis = Diagnosis::new(&job, &all, latencies);
    if options.json {
        text::print_json(&diagnosis)?;
    } else {
        text::print(&diagnosis.text())?;
    }
    if diagnosis.problems.is_empty() {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}

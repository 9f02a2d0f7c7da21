//! The `ga-rs` command.

// The layers, top first. A module uses only those of later groups.
mod bench;
mod conformance;
mod doctor;
mod inspect;
mod report;
mod run;

mod job;
mod program;

mod patches;
mod text;

use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;

/// An error is the sentence that the user will read.
type Result<T> = std::result::Result<T, String>;

/// The exit status if the command could not do its work. A check that fails gives 1.
const COULD_NOT_WORK: u8 = 2;

/// Run programs on ga-rs, the runtime for Global Arrays and NWChem, and check, time and profile it
#[derive(Parser)]
#[command(name = "ga-rs", version = version())]
#[command(after_help = "Start with:\n  mpirun -n 4 ga-rs doctor\n\n\
    Exit status: 0 if all is well, 1 if a check failed, 2 if the command could not do its work.")]
struct Arguments {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(Subcommand)]
enum Tool {
    Run(run::Options),
    Doctor(doctor::Options),
    Inspect(inspect::Options),
    Bench(bench::Options),
    Report(report::Options),
    Conformance(conformance::Options),
    /// Print a script that completes this command's arguments in a shell
    #[command(after_help = "Example:\n  source <(ga-rs completions bash)")]
    Completions {
        /// The shell to write it for
        shell: clap_complete::Shell,
    },
}

fn version() -> String {
    let version = env!("CARGO_PKG_VERSION");
    let compiler = env!("BUILT_WITH_MPICC");
    format!(
        "{version} (built with {compiler}, running on {})",
        job::mpi_name()
    )
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "ga-rs", &mut script);
    // For bash, clap_complete 4.6 spells the hyphen in two ways, and then completes no subcommand.
    let script = String::from_utf8_lossy(&script).replace("ga__subcmd__rs", "ga__rs");
    text::print(&script)?;
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().tool {
        Tool::Run(options) => run::run(&options),
        Tool::Doctor(options) => doctor::run(&options),
        Tool::Inspect(options) => inspect::run(&options),
        Tool::Bench(options) => bench::run(&options),
        Tool::Report(options) => report::run(&options),
        Tool::Conformance(options) => conformance::run(&options),
        Tool::Completions { shell } => completions(shell),
    };
    match outcome {
        Ok(status) => status,
        Err(cause) => {
            eprintln!("ga-rs: {cause}");
            ExitCode::from(COULD_NOT_WORK)
        }
    }
}

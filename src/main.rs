//! The `ga-rs` command.

mod conformance;
mod text;

use clap::{Parser, Subcommand};
use std::process::ExitCode;

/// A failure is the sentence that the user reads.
type Result<T> = std::result::Result<T, String>;

#[derive(Parser)]
#[command(name = "ga-rs", about, version = version())]
#[command(
    after_help = "Exit status: 0 if all is well, 1 if a check failed, 2 if the command could not do its work."
)]
struct Arguments {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(Subcommand)]
enum Tool {
    Conformance(conformance::Options),
}

fn version() -> String {
    let mpi = mpi::environment::library_version().unwrap_or_default();
    let mpi = mpi.split(['\n', '\0', ',']).next().unwrap_or_default();
    format!(
        "{} (built with {}, running on {mpi})",
        env!("CARGO_PKG_VERSION"),
        env!("GA_RS_MPICC")
    )
}

fn main() -> ExitCode {
    let outcome = match Arguments::parse().tool {
        Tool::Conformance(options) => conformance::run(&options),
    };
    outcome.unwrap_or_else(|cause| {
        eprintln!("ga-rs: {cause}");
        ExitCode::from(2)
    })
}

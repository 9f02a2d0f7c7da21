//! The `ga-rs` command.

use clap::Command;

fn version() -> String {
    let mpi = mpi::environment::library_version().unwrap_or_default();
    let mpi = mpi.split(['\n', '\0', ',']).next().unwrap_or_default();
    format!(
        "{} (built with {}, running on {mpi})",
        env!("CARGO_PKG_VERSION"),
        env!("GA_RS_MPICC")
    )
}

fn main() {
    Command::new("ga-rs")
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .version(version())
        .arg_required_else_help(true)
        .get_matches();
}

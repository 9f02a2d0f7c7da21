//! The `ga-rs` command.

fn main() {
    let mpi = mpi::environment::library_version().unwrap_or_default();
    let mpi = mpi.lines().next().unwrap_or_default();
    println!("ga-rs {}, {mpi}", env!("CARGO_PKG_VERSION"));
}

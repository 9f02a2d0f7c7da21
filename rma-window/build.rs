//! Compiles the C sources against the MPI that rsmpi uses.

fn main() {
    let sources = ["src/finalize.c", "src/shim.c"];
    for source in sources {
        println!("cargo::rerun-if-changed={source}");
    }
    let mpi = build_probe_mpi::probe().unwrap_or_else(|why| panic!("found no MPI: {why:#?}"));
    let mut build = cc::Build::new();
    if let Some(mpicc) = &mpi.mpicc {
        build.compiler(mpicc);
    }
    build.includes(&mpi.include_paths).files(sources);
    build.compile("rma_window_shim");
}

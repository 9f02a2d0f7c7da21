//! Compiles `src/shim.c` against the MPI that rsmpi uses.

fn main() {
    println!("cargo::rerun-if-changed=src/shim.c");
    let mpi = build_probe_mpi::probe().unwrap_or_else(|why| panic!("found no MPI: {why:#?}"));
    let mut build = cc::Build::new();
    if let Some(mpicc) = &mpi.mpicc {
        build.compiler(mpicc);
    }
    build.includes(&mpi.include_paths).file("src/shim.c");
    build.compile("rma_window_shim");
}

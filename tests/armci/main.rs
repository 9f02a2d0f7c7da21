//! `libarmci` as C programs see it: installed, then linked with `-larmci` and nothing more.
//!
//! The cases are in C. Those in `cases/` call ARMCI, and those in `ga/` call Debian's prebuilt Global
//! Arrays. Those in `spied/` also watch the library's calls to MPI.
//! `support/runner.c` runs many of them in one job, and the modules here choose the jobs.
//! `ARMCI_TEST_SEED` picks other seeded numbers, and `--ignored` adds the full-size runs.

mod abi;
mod comex;
mod debian;
mod faults;
mod field;
mod footprint;
mod global_arrays;
mod guest;
mod misuse;
mod observe;
mod programs;
mod rust_kernel;
mod settings;
mod spied;
mod suite;
mod verbs;

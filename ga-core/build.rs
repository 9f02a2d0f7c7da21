//! With the feature `scalapack`, names the library to link.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-env-changed=SCALAPACK_LIBS");
    if env::var_os("CARGO_FEATURE_SCALAPACK").is_none() {
        return;
    }
    println!("cargo::rerun-if-env-changed=MPICC");
    for flag in env::var("SCALAPACK_LIBS")
        .unwrap_or_else(|_| debians_library())
        .split_whitespace()
    {
        match flag.split_at_checked(2) {
            Some(("-L", folder)) => println!("cargo::rustc-link-search={folder}"),
            Some(("-l", name)) => println!("cargo::rustc-link-lib={name}"),
            _ => println!("cargo::error=SCALAPACK_LIBS takes -L and -l options, not {flag}"),
        }
    }
}

/// Debian names the library after its MPI.
fn debians_library() -> String {
    let compiler = env::var_os("MPICC").unwrap_or("mpicc".into());
    let shown = Command::new(compiler)
        .arg("-show")
        .output()
        .map(|output| output.stdout);
    let is_mpich = String::from_utf8_lossy(&shown.unwrap_or_default()).contains("mpich");
    format!("-lscalapack-{}", if is_mpich { "mpich" } else { "openmpi" })
}

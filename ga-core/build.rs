//! With the feature `scalapack`, names the library to link.

use std::{env, process::Command};

fn main() {
    println!("cargo::rerun-if-env-changed=SCALAPACK_LIBS");
    if env::var_os("CARGO_FEATURE_SCALAPACK").is_none() {
        return;
    }
    println!("cargo::rerun-if-env-changed=MPICC");
    let flags = env::var("SCALAPACK_LIBS").unwrap_or_else(|_| debians_library());
    for flag in flags.split_whitespace() {
        match flag.split_at_checked(2) {
            Some(("-L", folder)) => println!("cargo::rustc-link-search={folder}"),
            Some(("-l", name)) => println!("cargo::rustc-link-lib={name}"),
            _ => println!("cargo::error=SCALAPACK_LIBS takes -L and -l options, not {flag}"),
        }
    }
}

/// The flag that links Debian's ScaLAPACK, which is named after the MPI that it was built for.
fn debians_library() -> String {
    let compiler = env::var_os("MPICC").unwrap_or("mpicc".into());
    // `-show` prints the command that the compiler's wrapper runs, with the MPI's folders in it.
    let is_mpich = match Command::new(compiler).arg("-show").output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).contains("mpich"),
        Err(_) => false,
    };
    format!("-lscalapack-{}", if is_mpich { "mpich" } else { "openmpi" })
}

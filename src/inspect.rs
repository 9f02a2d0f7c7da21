//! `ga-rs inspect`: which ARMCI a program holds, and whether `ga-rs run` can replace it.

#![forbid(unsafe_code)]

use crate::program::{Armci, Program};
use crate::{Result, text};
use std::path::PathBuf;
use std::process::ExitCode;

/// Say which ARMCI a program holds, and whether `ga-rs run` can replace it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ga-rs inspect $(which nwchem)\n\n\
    Exit status: 0 if the program calls ga-rs, 1 if it calls another ARMCI or none.")]
pub struct Options {
    /// A program or a shared library, which may be stripped
    binary: PathBuf,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let armci_in_file = Program::held_in_file(&options.binary)?;
    let program = match Program::open(&options.binary) {
        Ok(program) => program,
        // A program from another machine lacks its libraries here, but its own file can still be described.
        Err(cause) => {
            return match armci_in_file {
                Some(armci) => report(&armci, &format!("no, because {cause}")),
                None => Err(cause),
            };
        }
    };
    let Some(armci) = program.armci() else {
        text::print("ARMCI:      none that is known: neither ga-rs, ComEx nor ARMCI-MPI\n")?;
        return Ok(ExitCode::FAILURE);
    };
    match program.replacement() {
        Ok(None) => report(&armci, "not needed"),
        Ok(Some(_)) => report(&armci, "yes"),
        Err(cause) => report(&armci, &format!("no, because {cause}")),
    }
}

/// `verdict` says whether `ga-rs run` can replace the program's ARMCI.
fn report(armci: &Armci, verdict: &str) -> Result<ExitCode> {
    text::print(&format!(
        "ARMCI:      {}\nInterface:  {}\nBuilt for:  {}\nHeld in:    {}\nga-rs run:  {verdict}\n",
        armci.name,
        armci.interface.name(),
        armci.mpi,
        armci.holder.display()
    ))?;
    if armci.is_ga_rs {
        Ok(ExitCode::SUCCESS)
    } else {
        Ok(ExitCode::FAILURE)
    }
}

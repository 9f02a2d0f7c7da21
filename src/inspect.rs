//! `ga-rs inspect`: which ARMCI a program holds.

use crate::{Result, text};
use memchr::memmem;
use object::{Object, ObjectSection};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Say which ARMCI a program holds, and for which interface and MPI
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ga-rs inspect $(which nwchem)\n\n\
    Exit status: 0 if the program calls ga-rs, 1 if it calls another ARMCI or none.")]
pub struct Options {
    /// A program or a shared library, which may be stripped
    binary: PathBuf,
}

/// The libraries that carry no mark: a text that is in each, its name and its interface.
const UNMARKED: [(&str, &str, &str); 4] = [
    ("GA_RS_ROUTE", "ga-rs of an earlier release", "ARMCI-MPI"),
    ("ARMCI_STRIDED_METHOD", "ARMCI-MPI", "ARMCI-MPI"),
    ("comex_group", "ComEx", "ComEx"),
    ("comex_init", "ComEx", "ComEx"),
];

struct Armci {
    name: String,
    interface: String,
    mpi: String,
}

fn armci_in(path: &Path) -> Result<Option<Armci>> {
    let shown = path.display();
    let bytes = fs::read(path).map_err(|error| format!("{shown}: {error}"))?;
    let file = object::File::parse(&*bytes)
        .map_err(|error| format!("{shown} is not a program or a shared library: {error}"))?;
    let mark = file.section_by_name(".ga_rs");
    let mark = mark.and_then(|section| section.data().ok());
    if let Some([version, interface, mpi, ..]) = mark.map(|mark| mark.as_chunks::<32>().0) {
        let field = |bytes: &[u8]| bytes.trim_ascii().escape_ascii().to_string();
        return Ok(Some(Armci {
            name: format!("ga-rs {}", field(version)),
            interface: field(interface),
            mpi: field(mpi),
        }));
    }
    let has = |text: &str| memmem::find(&bytes, text.as_bytes()).is_some();
    // A program on ga-core holds the engine, but no ARMCI.
    let found = UNMARKED
        .iter()
        .find(|(text, ..)| has(text) && has("ARMCI_"));
    Ok(found.map(|&(_, name, interface)| Armci {
        name: name.into(),
        interface: interface.into(),
        mpi: if has("ompi_mpi_") {
            "Open MPI"
        } else {
            "MPICH"
        }
        .into(),
    }))
}

/// The shared libraries, in the order in which they are searched for a function.
fn libraries(binary: &Path) -> Result<Vec<PathBuf>> {
    let listed = Command::new("ldd").arg("--").arg(binary).output();
    let listed = listed.map_err(|error| format!("cannot start ldd: {error}"))?;
    let mut paths = Vec::new();
    for line in String::from_utf8_lossy(&listed.stdout).lines() {
        match line.trim().split_once(" => ") {
            Some((name, "not found")) => {
                return Err(format!(
                    "{name} is not found: set LD_LIBRARY_PATH as for a run"
                ));
            }
            Some((_, found)) => paths.extend(found.rsplit_once(" (").map(|(path, _)| path.into())),
            None => {}
        }
    }
    Ok(paths)
}

/// The first file that holds an ARMCI is the one whose functions are called.
fn find(binary: &Path) -> Result<Option<(PathBuf, Armci)>> {
    if let Some(armci) = armci_in(binary)? {
        return Ok(Some((binary.into(), armci)));
    }
    for library in libraries(binary)? {
        if let Some(armci) = armci_in(&library)? {
            return Ok(Some((library, armci)));
        }
    }
    Ok(None)
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let Some((holder, armci)) = find(&options.binary)? else {
        text::print("ARMCI:      none that is known: neither ga-rs, ComEx nor ARMCI-MPI\n")?;
        return Ok(ExitCode::FAILURE);
    };
    let Armci {
        name,
        interface,
        mpi,
    } = armci;
    text::print(&format!(
        "ARMCI:      {name}\nInterface:  {interface}\nBuilt for:  {mpi}\nHeld in:    {}\n",
        holder.display()
    ))?;
    Ok(u8::from(!name.starts_with("ga-rs")).into())
}

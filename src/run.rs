//! `ga-rs run`: starts a finished program with a preloaded library, which puts ga-rs in place of its ARMCI.

use crate::Result;
use crate::patches::{self, Patches};
use crate::program::{Interface, Program, Replacement};
use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// Run a finished program on ga-rs, in place of its ComEx or ARMCI-MPI
#[derive(clap::Args)]
#[command(after_help = "Example:\n  mpirun -n 4 ga-rs run nwchem water.nw\n\n\
    Exit status: that of the program, or 2 if it cannot be run so.")]
pub struct Options {
    /// The program and its arguments. No file is changed
    #[arg(required = true, trailing_var_arg = true, value_names = ["PROGRAM", "ARG"], num_args = 1..)]
    command: Vec<OsString>,
}

/// The library for `interface`, which is installed beside this command.
fn preloaded_library(interface: Interface) -> Result<PathBuf> {
    let name = match interface {
        Interface::ArmciMpi => "ga-rs-preload-armci-mpi",
        Interface::Comex => "ga-rs-preload-comex",
    };
    let command =
        env::current_exe().map_err(|error| format!("cannot find this command's file: {error}"))?;
    let library = command.with_file_name(name);
    // The loader would only warn of a bad library, and then run the program on its own runtime.
    let expected = format!("ga-rs {}", env!("CARGO_PKG_VERSION"));
    match Program::held_in_file(&library) {
        Ok(Some(armci)) if armci.name == expected => Ok(library),
        Ok(_) => Err(format!(
            "{} is not part of {expected}: install ga-rs again",
            library.display()
        )),
        Err(cause) => Err(format!(
            "{cause}. It belongs beside the command: install ga-rs again"
        )),
    }
}

/// A name for `library` in `LD_PRELOAD`, which has no way to quote special characters.
///
/// If the path has such a character, the library is opened and named by its descriptor. That
/// descriptor is added to `descriptors`.
fn preload_name(library: &Path, descriptors: &mut Vec<i32>) -> Result<OsString> {
    const SPECIAL_CHARACTERS: &[u8] = b" :$";
    let path = library.as_os_str().as_bytes();
    if !path.iter().any(|byte| SPECIAL_CHARACTERS.contains(byte)) {
        return Ok(library.into());
    }
    let file = File::open(library).map_err(|error| format!("{}: {error}", library.display()))?;
    let descriptor = file.into_raw_fd();
    // SAFETY: the descriptor is open and ours. With no flags, it stays open in the program.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, 0) };
    descriptors.push(descriptor);
    Ok(format!("/proc/self/fd/{descriptor}").into())
}

fn add_preload(command: &mut Command, replacement: Replacement) -> Result<()> {
    let mut patches = Patches {
        process: std::process::id(),
        files: replacement.files,
        users_preload: env::var_os("LD_PRELOAD"),
        descriptors: Vec::new(),
    };
    // The user's libraries precede our library, so that a profiler among them sees MPI_Init. The
    // program's MPI comes last. It is then loaded already when our library asks for an MPI by that name.
    let mut names = Vec::new();
    if let Some(sanitizer) = &replacement.sanitizer {
        names.push(preload_name(sanitizer, &mut patches.descriptors)?);
    }
    names.extend(patches.users_preload.clone());
    let ours = preloaded_library(replacement.interface)?;
    names.push(preload_name(&ours, &mut patches.descriptors)?);
    if let Some(mpi) = &replacement.other_mpi {
        names.push(preload_name(mpi, &mut patches.descriptors)?);
    }
    command.env("LD_PRELOAD", names.join(":".as_ref()));
    command.env(
        patches::VARIABLE,
        serde_json::to_string(&patches).expect("the keys are text"),
    );
    Ok(())
}

/// The program takes this process's place, and so gets its signals and gives its exit status.
pub fn run(options: &Options) -> Result<ExitCode> {
    let (name, arguments) = options
        .command
        .split_first()
        .expect("clap requires a program");
    let shown = name.display();
    let path = find(name.as_ref())?;
    let replacement = Program::open(&path)?.replacement();
    let replacement = replacement.map_err(|cause| format!("cannot run {shown}: {cause}"))?;
    let mut command = Command::new(&path);
    command.arg0(name).args(arguments);
    if let Some(replacement) = replacement {
        add_preload(&mut command, replacement)?;
    }
    // `exec` returns only if it fails.
    let error = command.exec();
    Err(format!("cannot start {shown}: {error}"))
}

/// Looks along `PATH`, and then in the current folder, as MPI's launchers do.
fn find(name: &Path) -> Result<PathBuf> {
    let found = which::which(name).or_else(|_| which::which(Path::new(".").join(name)));
    found.map_err(|_| format!("{} is not found, or is not executable", name.display()))
}

//! Decides whether a program's runtime can be replaced whole, and lists the functions to patch.

#![forbid(unsafe_code)]

use super::armci::{Armci, holds};
use super::image::{Image, Symbol};
use super::instructions::Machine;
use super::libraries::{MPI_FUNCTION, own_mpi};
use super::mixing::{Map, Mixing};
use super::names::{
    Interface, is_entry_point, is_private_entry_point, is_runtime_library, without_profiling_prefix,
};
use crate::Result;
use crate::patches::{Function, PatchedFile};
use object::{Architecture, Object, ObjectKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// What a process must do to run a program on ga-rs.
pub struct Replacement {
    pub interface: Interface,
    pub files: Vec<PatchedFile>,
    /// The program's MPI library, if ga-rs would otherwise bring in another file of the same name.
    pub other_mpi: Option<PathBuf>,
    /// The program's AddressSanitizer, which insists on being the first library.
    pub sanitizer: Option<PathBuf>,
}

impl Replacement {
    /// `images` starts with the executable, and `armci` is the first runtime among them.
    pub(super) fn of(images: &[Image], armci: &Armci) -> Result<Replacement> {
        let interface = armci.interface;
        let relink = |cause| {
            format!(
                "{cause}. Relink it to {}, as docs/relinking.md shows",
                interface.archive()
            )
        };
        check_executable(&images[0]).map_err(relink)?;
        let other_mpi = other_mpi(images, armci)?;
        let mut files = Vec::new();
        for image in images {
            files.extend(patches(image, interface).map_err(relink)?);
        }
        if !files
            .iter()
            .flat_map(|file| &file.functions)
            .any(|function| function.name.contains("ARMCI_Init"))
        {
            let holder = armci.holder.display();
            return Err(relink(format!(
                "{holder} holds {} but no ARMCI_Init: ARMCI was inlined, or is not used",
                interface.name()
            )));
        }
        Ok(Replacement {
            interface,
            files,
            other_mpi,
            sanitizer: (images.iter())
                .find(|image| image.file_name().starts_with("libasan.so"))
                .map(|image| image.path.clone()),
        })
    }
}

/// The loader must accept a preloaded library for it.
fn check_executable(image: &Image) -> Result<()> {
    if image.section(".interp").is_empty() {
        return Err(
            "it is a library, or is linked with -static, so nothing can be preloaded".into(),
        );
    }
    if image.metadata.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 {
        return Err("it is set-user-ID or set-group-ID, so nothing can be preloaded".into());
    }
    Ok(())
}

fn machine(image: &Image) -> Result<Machine> {
    match image.file.architecture() {
        Architecture::X86_64 if cfg!(target_arch = "x86_64") => Ok(Machine::X86 {
            has_absolute_addresses: image.file.kind() == ObjectKind::Executable,
        }),
        Architecture::Aarch64 if cfg!(target_arch = "aarch64") => Ok(Machine::Arm),
        other => Err(format!("it is for another processor, {other:?}")),
    }
}

/// Two libraries of one name have one binary interface, and the loader takes only the first.
fn other_mpi(images: &[Image], armci: &Armci) -> Result<Option<PathBuf>> {
    let function = MPI_FUNCTION.to_string_lossy();
    let archive = armci.interface.archive();
    let Some(theirs) = images[1..].iter().find(|image| image.defines(&function)) else {
        return Err(format!(
            "its MPI is no shared library, so ga-rs cannot call it. Relink it to {archive}, as docs/relinking.md shows"
        ));
    };
    let ours = own_mpi().unwrap_or("a static MPI".into());
    if ours.file_name() != theirs.path.file_name() {
        return Err(format!(
            "it runs on {}, and this ga-rs was built for another MPI, {}. Install ga-rs again with MPICC set to the program's MPI, \
             and then run it or relink it to {archive}",
            theirs.path.display(),
            ours.display()
        ));
    }
    let is_same_file = ours.canonicalize().ok() == theirs.path.canonicalize().ok();
    // The loader finds the libraries that the executable names before those that ours does.
    let name = theirs.file_name();
    let mut names = images[0].section(".dynstr").split(|&byte| byte == 0);
    let is_named = names.any(|named| named == name.as_bytes());
    Ok((!is_same_file && !is_named).then(|| theirs.path.clone()))
}

/// The functions of one file that must lead to ga-rs, or stop the job.
fn patches(image: &Image, interface: Interface) -> Result<Option<PatchedFile>> {
    let file = image.file_name();
    let runtime = interface.name();
    if let Some(other) = Interface::ALL
        .into_iter()
        .find(|&other| other != interface && holds(image, other))
    {
        return Err(format!(
            "it holds both {runtime} and, in {file}, {}",
            other.name()
        ));
    }
    let has_other_code = !is_runtime_library(&file);
    let is_holder = holds(image, interface);
    if has_other_code {
        // An executable has its own copy of each variable that it imports.
        let copies = image
            .symbols
            .iter()
            .filter(|symbol| !is_holder && !symbol.is_function);
        let mut imports = image
            .imports
            .iter()
            .copied()
            .chain(copies.map(|symbol| symbol.name));
        if let Some(used) = imports.find(|name| interface.is_internal_name(name)) {
            return Err(format!(
                "{file} uses {used}, which is {runtime}'s own and no part of ARMCI"
            ));
        }
    }
    if has_other_code && !is_holder {
        return match image.defines("PARMCI_Init") {
            true => Err(format!(
                "{file} holds an ARMCI without the functions of {runtime}: it is another runtime, or they were inlined"
            )),
            false => Ok(None),
        };
    }

    let machine = machine(image)?;
    let map = Map::of(image, machine);
    if has_other_code {
        if image.is_stripped() {
            return Err(format!(
                "{file} is stripped, so the functions of its {runtime} cannot all be found"
            ));
        }
        if let Some(symbol) = image
            .symbols
            .iter()
            .find(|symbol| is_private_entry_point(symbol))
        {
            return Err(format!(
                "ARMCI may be inlined in {file}: {} is private there, as after link-time optimisation",
                symbol.name
            ));
        }
        match map.mixing(image, interface) {
            None => {}
            Some(Mixing::Use { user, used }) => {
                return Err(format!(
                    "{user} in {file} uses {used}, which is {runtime}'s own and no part of ARMCI: \
                     the program uses {runtime} directly, or ARMCI was inlined"
                ));
            }
            Some(Mixing::CompiledTogether { private }) => {
                return Err(format!(
                    "ARMCI may be inlined in {file}: it names no source file for {runtime}'s {private}, \
                     as after link-time optimisation or `strip --strip-debug`"
                ));
            }
        }
    }

    let mut functions = Vec::new();
    for symbol in &image.symbols {
        // Only a table of pointers could still lead to an internal function, which then stops the job.
        let is_internal = symbol.is_function && !symbol.is_local && interface.is_internal(symbol);
        if !is_entry_point(symbol) && !is_internal {
            continue;
        }
        match check_patchable(&map, machine, symbol) {
            Ok(()) => functions.push(Function {
                name: symbol.name.into(),
                address: symbol.address,
            }),
            Err(_) if is_internal => {}
            Err(cause) => return Err(format!("{} in {file} {cause}", symbol.name)),
        }
    }
    Ok(Some(PatchedFile {
        id: image.id(),
        name: file,
        functions,
    }))
}

fn check_patchable(map: &Map, machine: Machine, function: &Symbol) -> Result<()> {
    if (map.body(function.address).bytes.len() as u64) < machine.jump_bytes() {
        return Err("is too short to hold a jump".into());
    }
    let name = without_profiling_prefix(function.name);
    let mut others = map.symbols_at(function.address).iter();
    // GCC gives a function a private alias, whose name adds a dot and a suffix.
    match others
        .find(|other| other.name.split('.').next().map(without_profiling_prefix) != Some(name))
    {
        Some(other) => Err(format!("shares its code with {}", other.name)),
        None => Ok(()),
    }
}

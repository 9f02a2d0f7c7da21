//! Decides whether a program's runtime can be replaced whole, and lists the functions to patch.

#![forbid(unsafe_code)]

use super::armci::{Armci, holds};
use super::image::{Image, Symbol};
use super::instructions::Machine;
use super::libraries::{MPI_FUNCTION, own_mpi};
use super::mixing::{AddressMap, Mixing};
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
        let mut functions = files.iter().flat_map(|file| &file.functions);
        if !functions.any(|function| function.name.contains("ARMCI_Init")) {
            let holder = armci.holder.display();
            return Err(relink(format!(
                "{holder} holds {} but no ARMCI_Init: ARMCI was inlined, or is not used",
                interface.name()
            )));
        }
        let sanitizer = images
            .iter()
            .find(|image| image.file_name().starts_with("libasan.so"));
        Ok(Replacement {
            interface,
            files,
            other_mpi,
            sanitizer: sanitizer.map(|image| image.path.clone()),
        })
    }
}

/// Checks that the loader will preload a library into this executable.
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

/// Checks that the program's MPI library has the same name as the MPI library of ga-rs, and so has the
/// same binary interface.
///
/// The loader takes only the first file of that name. If the first file would be the MPI of ga-rs, and
/// the program's MPI is another file, this returns the program's file, which must be preloaded.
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
    // The loader finds the libraries that the executable names before the libraries that ga-rs names.
    let name = theirs.file_name();
    let mut names = images[0].section(".dynstr").split(|&byte| byte == 0);
    let is_named_by_executable = names.any(|named| named == name.as_bytes());
    if is_same_file || is_named_by_executable {
        Ok(None)
    } else {
        Ok(Some(theirs.path.clone()))
    }
}

/// The functions of one file that must lead to ga-rs, or stop the job. `None` if the file holds no runtime.
fn patches(image: &Image, interface: Interface) -> Result<Option<PatchedFile>> {
    check_no_other_runtime(image, interface)?;
    let file = image.file_name();
    // A file that holds a runtime and nothing else cannot mix that runtime with the user's code.
    let has_other_code = !is_runtime_library(&file);
    if has_other_code {
        let holds_runtime = holds(image, interface);
        check_no_internal_imports(image, interface, holds_runtime)?;
        if !holds_runtime {
            if image.defines("PARMCI_Init") {
                return Err(format!(
                    "{file} holds an ARMCI without the functions of {}: it is another runtime, or they were inlined",
                    interface.name()
                ));
            }
            return Ok(None);
        }
    }

    let machine = machine(image)?;
    let map = AddressMap::of(image, machine);
    if has_other_code {
        check_runtime_is_separate(image, &map, interface)?;
    }
    Ok(Some(PatchedFile {
        id: image.id(),
        name: file,
        functions: functions_to_patch(image, &map, machine, interface)?,
    }))
}

fn check_no_other_runtime(image: &Image, interface: Interface) -> Result<()> {
    for other in Interface::ALL {
        if other != interface && holds(image, other) {
            return Err(format!(
                "it holds both {} and, in {}, {}",
                interface.name(),
                image.file_name(),
                other.name()
            ));
        }
    }
    Ok(())
}

/// Checks that the file takes none of the runtime's internal symbols from another file.
fn check_no_internal_imports(
    image: &Image,
    interface: Interface,
    holds_runtime: bool,
) -> Result<()> {
    let mut imports = image.imports.clone();
    if !holds_runtime {
        // An executable defines its own copy of each variable that it imports.
        let variables = image.symbols.iter().filter(|symbol| !symbol.is_function);
        imports.extend(variables.map(|variable| variable.name));
    }
    if let Some(used) = imports.iter().find(|name| interface.is_internal_name(name)) {
        return Err(format!(
            "{} uses {used}, which is {}'s own and no part of ARMCI",
            image.file_name(),
            interface.name()
        ));
    }
    Ok(())
}

/// Checks that the file's other code reaches the runtime in the same file only through entry points.
fn check_runtime_is_separate(image: &Image, map: &AddressMap, interface: Interface) -> Result<()> {
    let file = image.file_name();
    let runtime = interface.name();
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
        None => Ok(()),
        Some(Mixing::Use { user, used }) => Err(format!(
            "{user} in {file} uses {used}, which is {runtime}'s own and no part of ARMCI: \
             the program uses {runtime} directly, or ARMCI was inlined"
        )),
        Some(Mixing::CompiledTogether { private }) => Err(format!(
            "ARMCI may be inlined in {file}: it names no source file for {runtime}'s {private}, \
             as after link-time optimisation or `strip --strip-debug`"
        )),
    }
}

/// All the entry points, and those of the runtime's global internal functions that can be patched.
///
/// Only a table of pointers could still lead to an internal function. Patching makes such a call stop the job.
fn functions_to_patch(
    image: &Image,
    map: &AddressMap,
    machine: Machine,
    interface: Interface,
) -> Result<Vec<Function>> {
    let mut functions = Vec::new();
    for symbol in &image.symbols {
        let is_internal = symbol.is_function && !symbol.is_local && interface.is_internal(symbol);
        if !is_entry_point(symbol) && !is_internal {
            continue;
        }
        match check_patchable(map, machine, symbol) {
            Ok(()) => functions.push(Function {
                name: symbol.name.into(),
                address: symbol.address,
            }),
            Err(_) if is_internal => {}
            Err(cause) => return Err(format!("{} in {} {cause}", symbol.name, image.file_name())),
        }
    }
    Ok(functions)
}

/// An error completes a sentence that starts with the function's name.
fn check_patchable(map: &AddressMap, machine: Machine, function: &Symbol) -> Result<()> {
    if (map.body(function.address).bytes.len() as u64) < machine.jump_bytes() {
        return Err("is too short to hold a jump".into());
    }
    let name = without_profiling_prefix(function.name);
    for other in map.symbols_at(function.address) {
        // GCC gives a function a private alias, whose name adds a dot and a suffix.
        let without_suffix = other.name.split('.').next().unwrap_or_default();
        if without_profiling_prefix(without_suffix) != name {
            return Err(format!("shares its code with {}", other.name));
        }
    }
    Ok(())
}

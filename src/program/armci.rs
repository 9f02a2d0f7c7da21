//! Which ARMCI a file holds.

#![forbid(unsafe_code)]

use super::image::Image;
use super::names::Interface;
use memchr::memmem;
use std::path::PathBuf;

/// `libarmci` writes its version, its interface and its MPI into this section, which `strip` keeps.
const MARK_SECTION: &str = ".ga_rs";
/// Each of those three fields is padded with spaces to this length.
const MARK_FIELD_BYTES: usize = 32;

pub struct Armci {
    pub is_ga_rs: bool,
    /// The runtime's name, and for ga-rs its version.
    pub name: String,
    pub interface: Interface,
    /// The family of the MPI that it was built for.
    pub mpi: String,
    /// The file that holds the runtime.
    pub holder: PathBuf,
}

impl Armci {
    /// The ARMCI of the first file that holds an ARMCI.
    pub(super) fn among(images: &[Image]) -> Option<Armci> {
        if let Some(armci) = images.iter().find_map(Armci::held_in) {
            return Some(armci);
        }
        // Link-time optimisation may leave nothing of a runtime but its string constants.
        images
            .iter()
            .find_map(|image| Armci::other_runtime(image, has_text))
    }

    pub(super) fn held_in(image: &Image) -> Option<Armci> {
        let (fields, _) = image.section(MARK_SECTION).as_chunks::<MARK_FIELD_BYTES>();
        let [version, interface, mpi, ..] = fields else {
            return Armci::other_runtime(image, holds);
        };
        let text = |field: &[u8]| field.trim_ascii().escape_ascii().to_string();
        let interface = Interface::ALL
            .into_iter()
            .find(|known| known.name() == text(interface))?;
        Some(Armci {
            is_ga_rs: true,
            name: format!("ga-rs {}", text(version)),
            interface,
            mpi: text(mpi),
            holder: image.path.clone(),
        })
    }

    /// ComEx or ARMCI-MPI, if the test `is_held` finds either in `image`.
    fn other_runtime(image: &Image, is_held: fn(&Image, Interface) -> bool) -> Option<Armci> {
        let interface = Interface::ALL
            .into_iter()
            .find(|&interface| is_held(image, interface))?;
        let is_for_open_mpi = memmem::find(image.section(".dynstr"), b"ompi_mpi_").is_some();
        Some(Armci {
            is_ga_rs: false,
            name: interface.name().into(),
            interface,
            mpi: if is_for_open_mpi { "Open MPI" } else { "MPICH" }.into(),
            holder: image.path.clone(),
        })
    }
}

/// Whether the file holds code of the runtime that defines `interface`.
pub(super) fn holds(image: &Image, interface: Interface) -> bool {
    let mut functions = image.symbols.iter().filter(|symbol| symbol.is_function);
    functions.any(|symbol| symbol.name.starts_with(interface.prefix()))
        || (image.is_stripped() && has_text(image, interface))
}

/// Whether the file holds a string constant of the runtime that defines `interface`.
fn has_text(image: &Image, interface: Interface) -> bool {
    let constants = image.section(".rodata");
    let mut texts = interface.texts().iter();
    texts.any(|text| memmem::find(constants, text.as_bytes()).is_some())
}

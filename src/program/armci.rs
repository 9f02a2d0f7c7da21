//! Which ARMCI a file holds.

#![forbid(unsafe_code)]

use super::image::Image;
use super::names::Interface;
use memchr::memmem;
use std::path::PathBuf;

pub struct Armci {
    pub is_ga_rs: bool,
    /// The runtime's name, and for ga-rs its version.
    pub name: String,
    pub interface: Interface,
    /// The family of the MPI that it was built for.
    pub mpi: String,
    pub holder: PathBuf,
}

impl Armci {
    /// The ARMCI of the first file that holds one.
    pub(super) fn among(images: &[Image]) -> Option<Armci> {
        // Link-time optimisation may leave nothing of a runtime but its texts.
        let by_text = |image| Armci::other(image, has_text);
        (images.iter().find_map(Armci::held_in)).or_else(|| images.iter().find_map(by_text))
    }

    pub(super) fn held_in(image: &Image) -> Option<Armci> {
        // `libarmci` writes these three fields into a section that `strip` keeps.
        if let [version, interface, mpi, ..] = image.section(".ga_rs").as_chunks::<32>().0 {
            let field = |bytes: &[u8]| bytes.trim_ascii().escape_ascii().to_string();
            return Some(Armci {
                is_ga_rs: true,
                name: format!("ga-rs {}", field(version)),
                interface: (Interface::ALL.into_iter())
                    .find(|known| known.name() == field(interface))?,
                mpi: field(mpi),
                holder: image.path.clone(),
            });
        }
        Armci::other(image, holds)
    }

    fn other(image: &Image, is_held: fn(&Image, Interface) -> bool) -> Option<Armci> {
        let interface =
            (Interface::ALL.into_iter()).find(|&interface| is_held(image, interface))?;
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
        || image.is_stripped() && has_text(image, interface)
}

fn has_text(image: &Image, interface: Interface) -> bool {
    let constants = image.section(".rodata");
    let mut texts = interface.texts().iter();
    texts.any(|text| memmem::find(constants, text.as_bytes()).is_some())
}

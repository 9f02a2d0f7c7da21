//! A finished program and its shared libraries: which ARMCI they hold, and whether it can be replaced.

mod armci;
mod image;
mod instructions;
mod libraries;
mod mixing;
mod names;
mod replacement;

pub use armci::Armci;
pub use names::Interface;
pub use replacement::Replacement;

use crate::Result;
use image::Image;
use std::path::Path;

pub struct Program {
    /// The executable, and then its libraries in the order in which they are searched for a function.
    images: Vec<Image>,
}

impl Program {
    pub fn open(path: &Path) -> Result<Program> {
        let mut images = vec![Image::open(path)?];
        for library in libraries::of(path)? {
            images.push(Image::open(&library)?);
        }
        Ok(Program { images })
    }

    /// The ARMCI that one file holds. The file's libraries are not examined.
    pub fn held_in_file(path: &Path) -> Result<Option<Armci>> {
        Ok(Armci::held_in(&Image::open(path)?))
    }

    /// The ARMCI that the program calls. If several files hold an ARMCI, the loader takes the first.
    pub fn armci(&self) -> Option<Armci> {
        Armci::among(&self.images)
    }

    /// How to make the program run on ga-rs, or `None` if the program is linked to ga-rs already.
    /// An error says why the program must be relinked.
    pub fn replacement(&self) -> Result<Option<Replacement>> {
        let Some(armci) = self.armci() else {
            return Err(
                "it holds neither ComEx nor ARMCI-MPI, nor does any of its libraries".into(),
            );
        };
        if !armci.is_ga_rs {
            return Replacement::of(&self.images, &armci).map(Some);
        }
        let mut runtimes = self.images.iter().filter_map(Armci::held_in);
        if let Some(other) = runtimes.find(|other| !other.is_ga_rs) {
            return Err(format!(
                "it holds both ga-rs and, in {}, {}. Build that library on ga-rs, as docs/relinking.md shows",
                other.holder.display(),
                other.name
            ));
        }
        Ok(None)
    }
}

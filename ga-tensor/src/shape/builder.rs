//! Declaring a structure.

use super::structure::{Structure, key_of};
use super::symmetry::{Key, MAX_AXES, Permutation, Symmetry, advance};
use super::tiling::Tiling;
use crate::call::{in_call, refuse};
use ga_core::Result;

/// The most blocks that a builder tests one by one.
const MAX_TESTED_BLOCKS: usize = 1 << 28;

type Predicate<'a> = Box<dyn Fn(&[usize]) -> bool + 'a>;

/// A permutation as the user gave it, not yet checked.
struct Declared {
    axes: Vec<usize>,
    negates: bool,
}

/// Declares a [`Structure`]. Every method is local, and [`build`](Self::build) reports what makes no sense.
///
/// At first every block is allowed, and each `allow` method takes some away.
///
/// ```
/// # use ga_tensor::prelude::*;
/// let occupied = Tiling::by_labels(&[1, 1, -1, -1], 8)?;
/// let virtuals = Tiling::by_labels(&[1, 1, 1, -1, -1, -1], 8)?;
/// let doubles = Structure::builder([&occupied, &occupied, &virtuals, &virtuals])
///     .antisymmetric([1, 0, 2, 3])
///     .antisymmetric([0, 1, 3, 2])
///     .allow_labels(|spin| spin[0] + spin[1] == spin[2] + spin[3])
///     .build()?;
/// assert_eq!(doubles.stored_blocks().len(), 3);
/// # Ok::<(), ga_tensor::Error>(())
/// ```
#[must_use]
pub struct StructureBuilder<'a> {
    tilings: Vec<Tiling>,
    permutations: Vec<Declared>,
    predicates: Vec<Predicate<'a>>,
    listed: Option<Vec<Vec<usize>>>,
}

impl Structure {
    /// Begins a structure with these axes, of which there are at most 7.
    pub fn builder<'a, 't>(tilings: impl IntoIterator<Item = &'t Tiling>) -> StructureBuilder<'a> {
        StructureBuilder {
            tilings: tilings.into_iter().cloned().collect(),
            permutations: Vec::new(),
            predicates: Vec::new(),
            listed: None,
        }
    }
}

impl<'a> StructureBuilder<'a> {
    /// Declares that the tensor equals itself with its axes in this order. So `[1, 0, 3, 2]` says that
    /// t(i, j, a, b) = t(j, i, b, a). Whatever follows from several declarations holds too.
    pub fn symmetric(self, axes: impl AsRef<[usize]>) -> Self {
        self.declare(axes.as_ref(), false)
    }

    /// Declares that the tensor changes its sign when its axes take this order.
    pub fn antisymmetric(self, axes: impl AsRef<[usize]>) -> Self {
        self.declare(axes.as_ref(), true)
    }

    fn declare(mut self, axes: &[usize], negates: bool) -> Self {
        let axes = axes.to_vec();
        self.permutations.push(Declared { axes, negates });
        self
    }

    /// Allows only the blocks for whose tiles, one number for each axis, `is_allowed` is true.
    pub fn allow_tiles(mut self, is_allowed: impl Fn(&[usize]) -> bool + 'a) -> Self {
        self.predicates.push(Box::new(is_allowed));
        self
    }

    /// Allows only the blocks for whose labels, one for each axis, `is_allowed` is true.
    pub fn allow_labels(self, is_allowed: impl Fn(&[i32]) -> bool + 'a) -> Self {
        let tilings = self.tilings.clone();
        self.allow_tiles(move |tiles| {
            let mut labels = [0; MAX_AXES];
            for (axis, tiling) in tilings.iter().enumerate() {
                labels[axis] = tiling.label(tiles[axis]);
            }
            is_allowed(&labels[..tiles.len()])
        })
    }

    /// Allows only these blocks and their images. It replaces an earlier list.
    ///
    /// Without a list, the builder tests every block, and refuses to test more than 2^28.
    pub fn allow_blocks(mut self, blocks: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        self.listed = Some(
            blocks
                .into_iter()
                .map(|tiles| tiles.as_ref().to_vec())
                .collect(),
        );
        self
    }

    /// The structure. It is an error if a block is allowed and one of its images is not.
    #[track_caller]
    pub fn build(self) -> Result<Structure> {
        in_call("build", || {
            let symmetry = self.symmetry()?;
            let mut stored = Vec::new();
            self.each_candidate(&symmetry, |key| {
                if self.allows_images(&key, &symmetry)? {
                    stored.push(key);
                }
                Ok(())
            })?;
            stored.sort_unstable();
            stored.dedup();
            Structure::new(self.tilings, symmetry, stored)
        })
    }

    fn symmetry(&self) -> Result<Symmetry> {
        let ndim = self.tilings.len();
        if ndim > MAX_AXES {
            refuse!("a tensor has at most {MAX_AXES} axes, not {ndim}");
        }
        let mut generators = Vec::new();
        for Declared { axes, negates } in &self.permutations {
            generators.push(Permutation::new(axes, ndim, *negates)?);
            if let Some(axis) =
                (0..ndim).find(|&axis| self.tilings[axis] != self.tilings[axes[axis]])
            {
                refuse!(
                    "{axes:?} exchanges axes {axis} and {}, whose tilings differ",
                    axes[axis]
                );
            }
        }
        match Symmetry::generated_by(&generators) {
            Some(symmetry) => Ok(symmetry),
            None => refuse!("the symmetries contradict each other, so every element would be 0"),
        }
    }

    /// Visits the least image of each listed block, or else of every block.
    fn each_candidate(
        &self,
        symmetry: &Symmetry,
        mut visit: impl FnMut(Key) -> Result<()>,
    ) -> Result<()> {
        if let Some(listed) = &self.listed {
            for tiles in listed {
                let key = key_of(&self.tilings, tiles)?;
                visit(symmetry.least_image(&key))?;
            }
            return Ok(());
        }
        let counts = Vec::from_iter(self.tilings.iter().map(Tiling::tiles));
        let blocks = counts.iter().copied().fold(1, usize::saturating_mul);
        if blocks > MAX_TESTED_BLOCKS {
            refuse!(
                "{counts:?} tiles make more than {MAX_TESTED_BLOCKS} blocks: use longer tiles, or allow_blocks"
            );
        }
        let mut key = [0; MAX_AXES];
        for _ in 0..blocks {
            let permutations = symmetry.permutations();
            let is_least = permutations.iter().all(|each| each.apply(&key) >= key);
            if is_least {
                visit(key)?;
            }
            advance(&mut key, &counts);
        }
        Ok(())
    }

    /// Whether the predicates allow the block. They must say the same of all its images.
    fn allows_images(&self, key: &Key, symmetry: &Symmetry) -> Result<bool> {
        let ndim = self.tilings.len();
        let allows = |key: &Key| {
            self.predicates
                .iter()
                .all(|is_allowed| is_allowed(&key[..ndim]))
        };
        let is_allowed = allows(key);
        let mut images = symmetry
            .permutations_but_identity()
            .iter()
            .map(|each| each.apply(key));
        if let Some(image) = images.find(|image| allows(image) != is_allowed) {
            let key = &key[..ndim];
            let image = &image[..ndim];
            refuse!(
                "the symmetry relates the blocks {key:?} and {image:?}, but only one is allowed"
            );
        }
        Ok(is_allowed)
    }
}

impl std::fmt::Debug for StructureBuilder<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = out.debug_struct("StructureBuilder");
        fields
            .field("tilings", &self.tilings)
            .finish_non_exhaustive()
    }
}

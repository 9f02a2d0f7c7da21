//! The blocks that a tensor stores, and where each lies among its elements.

use super::symmetry::{Key, MAX_AXES, Permutation, Symmetry};
use super::tiling::Tiling;
use crate::call::{fingerprint, refuse};
use ga_core::Result;
use ga_core::ndarray::IxDyn;
use std::ops::Range;
use std::sync::Arc;

/// The tilings, the symmetry and the allowed blocks of a tensor. Every method is local.
///
/// A *block* has one tile of each axis. A block that is not *allowed* is all zeros. The symmetry maps a
/// block to its *images*, and only the image whose tiles come first is *stored*.
///
/// [`builder`](Self::builder) makes a structure. Clones share their memory, which is 64 bytes for each
/// stored block.
#[derive(Clone, PartialEq, Eq)]
pub struct Structure(Arc<Parts>);

#[derive(PartialEq, Eq)]
struct Parts {
    fingerprint: u64,
    tilings: Vec<Tiling>,
    shape: Vec<usize>,
    symmetry: Symmetry,
    /// In ascending order. A stored block's *number* is its place here.
    stored: Vec<Key>,
    /// The first element of each stored block, and then the number of all their elements.
    offsets: Vec<usize>,
}

/// An allowed block, as a view of a stored block.
#[derive(Clone, Copy)]
pub(crate) struct Image {
    pub key: Key,
    /// The number of the stored block.
    pub stored: usize,
    /// This takes the stored block to this block.
    pub permutation: Permutation,
}

impl Structure {
    /// `stored` ascends, and each of its keys is the least of its images.
    pub(crate) fn new(
        tilings: Vec<Tiling>,
        symmetry: Symmetry,
        stored: Vec<Key>,
    ) -> Result<Structure> {
        let shape = Vec::from_iter(tilings.iter().map(Tiling::len));
        let mut offsets = vec![0_usize];
        for (number, key) in stored.iter().enumerate() {
            let mut lens = tilings
                .iter()
                .zip(key)
                .map(|(tiling, &tile)| tiling.range(tile).len());
            let size = lens.try_fold(1, usize::checked_mul);
            match size.and_then(|size| offsets[number].checked_add(size)) {
                Some(end) => offsets.push(end),
                None => refuse!("the size of a tensor of shape {shape:?} overflows"),
            }
        }
        Ok(Structure(Arc::new(Parts {
            fingerprint: fingerprint((&tilings, &symmetry, &stored)),
            tilings,
            shape,
            symmetry,
            stored,
            offsets,
        })))
    }

    /// The tiling of each axis.
    pub fn tilings(&self) -> &[Tiling] {
        &self.0.tilings
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The number of axes.
    pub fn ndim(&self) -> usize {
        self.0.shape.len()
    }

    /// The tiles of each stored block, in ascending order.
    pub fn stored_blocks(&self) -> impl ExactSizeIterator<Item = &[usize]> {
        self.0.stored.iter().map(|key| &key[..self.ndim()])
    }

    /// The number of elements in all stored blocks.
    pub fn stored_len(&self) -> usize {
        self.0.offsets[self.0.stored.len()]
    }

    /// The number of permutations that the symmetry has, with the identity.
    pub fn symmetry_order(&self) -> usize {
        self.0.symmetry.permutations().len()
    }

    /// Whether there is a block with these tiles, and it is allowed.
    pub fn allows(&self, tiles: &[usize]) -> bool {
        key_of(self.tilings(), tiles).is_ok_and(|key| self.find(key).is_some())
    }

    pub(crate) fn fingerprint(&self) -> u64 {
        self.0.fingerprint
    }

    pub(crate) fn symmetry(&self) -> &Symmetry {
        &self.0.symmetry
    }

    /// The key of each stored block, by its number.
    pub(crate) fn keys(&self) -> &[Key] {
        &self.0.stored
    }

    /// The first element of each stored block, and then the number of all their elements.
    pub(crate) fn offsets(&self) -> &[usize] {
        &self.0.offsets
    }

    /// Where a stored block lies among the elements of all stored blocks.
    pub(crate) fn cells(&self, stored: usize) -> Range<usize> {
        self.0.offsets[stored]..self.0.offsets[stored + 1]
    }

    /// A block's indices on each axis.
    pub(crate) fn bounds(&self, key: &Key) -> Vec<Range<usize>> {
        let axes = self.0.tilings.iter().zip(key);
        axes.map(|(tiling, &tile)| tiling.range(tile)).collect()
    }

    pub(crate) fn block_shape(&self, key: &Key) -> IxDyn {
        let mut shape = IxDyn::zeros(self.ndim());
        for (axis, tiling) in self.0.tilings.iter().enumerate() {
            shape[axis] = tiling.range(key[axis]).len();
        }
        shape
    }

    /// `None` if the block is not allowed.
    pub(crate) fn find(&self, key: Key) -> Option<Image> {
        let to_stored = self.0.symmetry.to_least(&key);
        Some(Image {
            key,
            stored: self.0.stored.binary_search(&to_stored.apply(&key)).ok()?,
            permutation: to_stored.inverse(),
        })
    }

    /// The distinct images of a stored block, including the block itself.
    pub(crate) fn images(&self, stored: usize) -> Vec<Image> {
        let image = |&permutation: &Permutation| Image {
            key: permutation.apply(&self.0.stored[stored]),
            stored,
            permutation,
        };
        let mut images = Vec::from_iter(self.0.symmetry.permutations().iter().map(image));
        images.sort_by_key(|image| image.key);
        images.dedup_by_key(|image| image.key);
        images
    }

    /// Every allowed block.
    pub(crate) fn allowed(&self) -> impl Iterator<Item = Image> {
        (0..self.0.stored.len()).flat_map(|stored| self.images(stored))
    }
}

/// An error unless `tiles` names a block.
pub(crate) fn key_of(tilings: &[Tiling], tiles: &[usize]) -> Result<Key> {
    let counts = || tilings.iter().map(Tiling::tiles);
    let is_past_the_end = tiles
        .iter()
        .zip(counts())
        .any(|(&tile, count)| tile >= count);
    if tiles.len() != tilings.len() || is_past_the_end {
        refuse!(
            "there is no block {tiles:?}: the axes have {:?} tiles",
            Vec::from_iter(counts())
        );
    }
    let mut key = [0; MAX_AXES];
    key[..tiles.len()].copy_from_slice(tiles);
    Ok(key)
}

impl std::fmt::Debug for Structure {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let shape = self.shape();
        let order = self.symmetry_order();
        let blocks = self.keys().len();
        write!(
            out,
            "Structure({shape:?}, symmetry of order {order}, {blocks} stored blocks)"
        )
    }
}

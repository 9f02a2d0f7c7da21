//! Permutations of axes that leave a tensor as it is, or change its sign.

use crate::call::refuse;
use ga_core::Result;
use std::collections::BTreeMap;

/// The most axes of a tensor, as in `ga-core`.
pub(crate) const MAX_AXES: usize = 7;

/// A block's tile on each axis, or an element's index. The entries past the last axis are 0.
pub(crate) type Key = [usize; MAX_AXES];

/// Steps `key` on in row-major order. After the last key it returns false, and starts again.
pub(crate) fn advance(key: &mut Key, lens: &[usize]) -> bool {
    for (entry, &len) in key.iter_mut().zip(lens).rev() {
        *entry += 1;
        if *entry < len {
            return true;
        }
        *entry = 0;
    }
    false
}

/// Says that `tensor[self.apply(index)]` is `self.sign() * tensor[index]`, for every index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Permutation {
    /// The axes past the tensor's last axis stay in place.
    axes: [u8; MAX_AXES],
    pub negates: bool,
}

impl Permutation {
    pub const IDENTITY: Permutation = Permutation {
        axes: [0, 1, 2, 3, 4, 5, 6],
        negates: false,
    };

    /// An error unless `axes` lists each of `ndim` axes once.
    pub fn new(axes: &[usize], ndim: usize, negates: bool) -> Result<Permutation> {
        if axes.len() != ndim || !(0..ndim).all(|axis| axes.contains(&axis)) {
            refuse!("{axes:?} does not list each of {ndim} axes once");
        }
        Ok(Permutation {
            axes: std::array::from_fn(|axis| *axes.get(axis).unwrap_or(&axis) as u8),
            negates,
        })
    }

    /// The axes as `ndarray`'s `permuted_axes` takes them. A block that is viewed with these axes is the
    /// block at the permuted key.
    pub fn axes(&self) -> Key {
        self.axes.map(usize::from)
    }

    pub fn sign(&self) -> f64 {
        if self.negates { -1.0 } else { 1.0 }
    }

    #[inline]
    pub fn apply(&self, key: &Key) -> Key {
        self.axes.map(|axis| key[usize::from(axis)])
    }

    /// The permutation that applies `self` first, and `next` second.
    fn then(&self, next: &Permutation) -> Permutation {
        Permutation {
            axes: next.axes.map(|axis| self.axes[usize::from(axis)]),
            negates: self.negates != next.negates,
        }
    }

    pub fn inverse(&self) -> Permutation {
        let mut inverse = *self;
        for (axis, source) in self.axes.into_iter().enumerate() {
            inverse.axes[usize::from(source)] = axis as u8;
        }
        inverse
    }
}

/// A group of permutations, in ascending order. So the identity comes first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Symmetry(Vec<Permutation>);

impl Symmetry {
    /// All that follows from `generators`. `None` if some permutation gets both signs, which only a
    /// tensor of zeros allows.
    pub fn generated_by(generators: &[Permutation]) -> Option<Symmetry> {
        let mut found = BTreeMap::from([(Permutation::IDENTITY.axes, Permutation::IDENTITY)]);
        let mut unvisited = vec![Permutation::IDENTITY];
        while let Some(known) = unvisited.pop() {
            for next in generators.iter().map(|generator| known.then(generator)) {
                match found.insert(next.axes, next) {
                    None => unvisited.push(next),
                    Some(earlier) if earlier != next => return None,
                    Some(_) => (),
                }
            }
        }
        Some(Symmetry(found.into_values().collect()))
    }

    pub fn permutations(&self) -> &[Permutation] {
        &self.0
    }

    pub fn permutations_but_identity(&self) -> &[Permutation] {
        &self.0[1..]
    }

    pub fn contains(&self, permutation: &Permutation) -> bool {
        self.0.binary_search(permutation).is_ok()
    }

    /// The permutations that take the block `key` to itself.
    pub fn fixing(&self, key: Key) -> impl Iterator<Item = &Permutation> {
        self.0.iter().filter(move |each| each.apply(&key) == key)
    }

    /// The permutation that takes `key` to the least of its images, which is the block that is stored.
    pub fn to_least(&self, key: &Key) -> &Permutation {
        let least = self.0.iter().min_by_key(|each| each.apply(key));
        least.expect("a group has the identity")
    }

    /// The image of the block `key` that is stored.
    pub fn least_image(&self, key: &Key) -> Key {
        self.to_least(key).apply(key)
    }
}

//! Lists the products of blocks that a step needs.

use super::renaming::Renaming;
use crate::BlockTensor;
use crate::shape::{Image, Key, MAX_AXES, Structure, Tiling};
use ga_core::Equation;
use std::cmp::Ordering;

/// A tile for each index of a step. Indices are numbered as they first appear.
type Tiles = [usize; 2 * MAX_AXES];

/// A product of one block of each factor.
pub(super) struct Product<'a> {
    pub first: &'a Image,
    pub second: Option<&'a Image>,
    /// The block of the result that the product adds to.
    pub result: Key,
    /// How many products this product stands for, itself included.
    pub weight: usize,
    pub multiplications: f64,
}

/// A block of the second factor, with its tiles of the indices that the first factor has too.
struct Partner {
    shared: Key,
    image: Image,
}

pub(super) struct Products<'a> {
    /// The tiling of each index.
    tilings: Vec<&'a Tiling>,
    /// The index of each axis, in the factors and in the result.
    first_indices: Vec<usize>,
    second_indices: Vec<usize>,
    result_indices: Vec<usize>,
    shared_indices: Vec<usize>,
    /// For each renaming, the index that each index becomes.
    renamings: Vec<Vec<usize>>,
    first_blocks: Vec<Image>,
    /// In the order of their shared tiles. `None` if there is no second factor.
    partners: Option<Vec<Partner>>,
}

impl<'a> Products<'a> {
    /// `renamings` is a group in the mathematical sense. Products that a renaming turns into each other
    /// are listed once.
    pub fn new<T>(
        step: &Equation,
        factors: &[&'a BlockTensor<T>],
        renamings: Vec<Renaming>,
    ) -> Self {
        let mut letters = Vec::new();
        let mut tilings = Vec::new();
        for (term, factor) in step.operands().iter().zip(factors) {
            for (letter, tiling) in term.bytes().zip(factor.structure.tilings()) {
                if !letters.contains(&letter) {
                    letters.push(letter);
                    tilings.push(tiling);
                }
            }
        }
        let index_of = |letter: u8| {
            letters
                .iter()
                .position(|&known| known == letter)
                .expect("a factor has it")
        };
        let indices_of = |term: &str| Vec::from_iter(term.bytes().map(index_of));
        let first_indices = indices_of(&step.operands()[0]);
        let second_indices = match step.operands().get(1) {
            Some(term) => indices_of(term),
            None => Vec::new(),
        };
        let shared = second_indices
            .iter()
            .filter(|index| first_indices.contains(index));
        let shared_indices = Vec::from_iter(shared.copied());
        let renamed = |renaming: &Renaming| {
            let new_names = letters.iter().map(|&letter| renaming.name_for(letter));
            Vec::from_iter(new_names.map(index_of))
        };
        let mut renamings = Vec::from_iter(renamings.iter().map(renamed));
        renamings.sort();
        renamings.dedup();
        let partners = factors
            .get(1)
            .map(|second| list_partners(&second.structure, &second_indices, &shared_indices));
        Products {
            tilings,
            result_indices: indices_of(step.result()),
            first_indices,
            second_indices,
            shared_indices,
            renamings,
            first_blocks: factors[0].structure.allowed().collect(),
            partners,
        }
    }

    /// Visits the products, in the same order on every rank.
    pub fn each(&self, mut visit: impl FnMut(Product)) {
        let mut tiles = Tiles::default();
        for first in &self.first_blocks {
            set_tiles(&mut tiles, &self.first_indices, &first.key);
            // A repeated index selects the blocks on the diagonal.
            if key_at(&tiles, &self.first_indices) != first.key {
                continue;
            }
            let Some(partners) = &self.partners else {
                self.visit_if_least(&tiles, first, None, &mut visit);
                continue;
            };
            let shared = key_at(&tiles, &self.shared_indices);
            let later = &partners[partners.partition_point(|partner| partner.shared < shared)..];
            for partner in later.iter().take_while(|partner| partner.shared == shared) {
                set_tiles(&mut tiles, &self.second_indices, &partner.image.key);
                self.visit_if_least(&tiles, first, Some(&partner.image), &mut visit);
            }
        }
    }

    /// Of the products that the renamings relate, the product whose tiles come first stands for all.
    fn visit_if_least(
        &self,
        tiles: &Tiles,
        first: &Image,
        second: Option<&Image>,
        visit: &mut impl FnMut(Product),
    ) {
        let own = &tiles[..self.tilings.len()];
        // The renamings that leave the product as it is. The group's size divided by their number is the
        // number of distinct related products.
        let mut unchanged = 0;
        for renaming in &self.renamings {
            match renaming.iter().map(|&index| &own[index]).cmp(own) {
                Ordering::Less => return,
                Ordering::Equal => unchanged += 1,
                Ordering::Greater => (),
            }
        }
        let lens = self
            .tilings
            .iter()
            .zip(own)
            .map(|(tiling, &tile)| tiling.range(tile).len() as f64);
        visit(Product {
            first,
            second,
            result: key_at(tiles, &self.result_indices),
            weight: self.renamings.len() / unchanged,
            multiplications: lens.product(),
        });
    }
}

/// The allowed blocks of the second factor, whose axes have `indices`, sorted by their shared tiles.
fn list_partners(second: &Structure, indices: &[usize], shared_indices: &[usize]) -> Vec<Partner> {
    let mut partners = Vec::new();
    for image in second.allowed() {
        let mut tiles = Tiles::default();
        set_tiles(&mut tiles, indices, &image.key);
        let shared = key_at(&tiles, shared_indices);
        partners.push(Partner { shared, image });
    }
    partners.sort_by_key(|partner| partner.shared);
    partners
}

/// Gives each of `indices` the tile that `key` has on its axis.
fn set_tiles(tiles: &mut Tiles, indices: &[usize], key: &Key) {
    for (&index, &tile) in indices.iter().zip(key) {
        tiles[index] = tile;
    }
}

/// The key of the block whose axes have `indices`.
fn key_at(tiles: &Tiles, indices: &[usize]) -> Key {
    std::array::from_fn(|axis| indices.get(axis).map_or(0, |&index| tiles[index]))
}

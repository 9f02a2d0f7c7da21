//! What the examples share: the orbitals and integrals from `integrals.py`, and the iteration.

use ga_tensor::prelude::*;
use ga_tensor::{Result, StructureBuilder};
use std::ops::Range;
use std::time::Instant;

pub type Tensor = BlockTensor<f64>;

const LONGEST_TILE: usize = 32;
const MOST_ITERATIONS: usize = 100;
/// The iteration ends once the amplitudes change by less than this.
const CONVERGED: f64 = 1e-9;
/// The latest steps from which DIIS extrapolates.
const STEPS_KEPT: usize = 8;
/// PySCF numbers the irreducible representations from 0 to 7.
const IRREPS: i32 = 8;

/// A tile's label is `IRREPS` times its spin, plus the number of its irreducible representation.
pub fn spin(label: i32) -> i32 {
    label.div_euclid(IRREPS)
}

fn irrep(label: i32) -> i32 {
    label.rem_euclid(IRREPS)
}

/// The place of the unordered pair of `p` and `q` in a packed lower triangle.
fn pair(p: usize, q: usize) -> usize {
    let row = p.max(q);
    let column = p.min(q);
    row * (row + 1) / 2 + column
}

/// The occupied or the virtual orbitals.
pub struct Space {
    pub energies: Vec<f64>,
    /// The number of the space's first orbital among all orbitals.
    first: usize,
    tiling: Tiling,
}

pub struct Molecule {
    pub world: Group,
    pub occupied: Space,
    pub virtuals: Space,
}

impl Molecule {
    pub fn read(world: &Group, file: &mut NpzReader) -> Result<Molecule> {
        let occupied = file.scalar::<i64>("occupied")? as usize;
        let energies = file.load::<f64, Ix1>("energies")?.to_array()?.to_vec();
        let mut read = |name| file.load::<i32, Ix1>(name)?.to_array();
        let labels = (IRREPS * read("spins")? + read("irreps")?).to_vec();
        let space = |range: Range<usize>| -> Result<Space> {
            Ok(Space {
                first: range.start,
                tiling: Tiling::by_labels(&labels[range.clone()], LONGEST_TILE)?,
                energies: energies[range].to_vec(),
            })
        };
        Ok(Molecule {
            world: world.clone(),
            occupied: space(0..occupied)?,
            virtuals: space(occupied..energies.len())?,
        })
    }

    /// The space of each axis, from a name such as "ovov".
    fn spaces(&self, name: &str) -> Vec<&Space> {
        let space = |letter| match letter {
            'v' => &self.virtuals,
            _ => &self.occupied,
        };
        name.chars().map(space).collect()
    }

    /// The blocks that the point group allows. A product of representations is an exclusive or.
    pub fn builder(&self, name: &str) -> StructureBuilder<'_> {
        let product = |labels: &[i32]| labels.iter().fold(0, |all, &label| all ^ irrep(label));
        Structure::builder(self.spaces(name).iter().map(|space| &space.tiling))
            .allow_labels(move |labels| product(labels) == 0)
    }

    /// The integrals (pq|rs) over the spaces `name`, out of PySCF's packed list.
    pub fn integrals(&self, name: &str, packed: &GlobalArray1<f64>) -> Result<Tensor> {
        let spaces = self.spaces(name);
        let keeps_spins = |labels: &[i32]| labels.chunks(2).all(|two| spin(two[0]) == spin(two[1]));
        let mut builder = self.builder(name).allow_labels(keeps_spins);
        // (pq|rs) = (qp|rs) = (pq|sr) = (rs|pq), where the exchanged axes have the same space.
        for axes in [[1, 0, 2, 3], [0, 1, 3, 2], [2, 3, 0, 1]] {
            if (0..4).all(|axis| spaces[axis].first == spaces[axes[axis]].first) {
                builder = builder.symmetric(axes);
            }
        }
        Tensor::from_blocks(&self.world, &builder.build()?, |bounds, block| {
            let orbitals = |axis: usize| {
                let first = spaces[axis].first;
                first + bounds[axis].start..first + bounds[axis].end
            };
            // The pairs of orbitals on `axis` and the next axis: the bras from axis 0, and the kets from axis 2.
            let pairs = |axis| {
                orbitals(axis).flat_map(move |p| orbitals(axis + 1).map(move |q| pair(p, q)))
            };
            let kets = Vec::from_iter(pairs(2));
            let cells = block.into_slice().expect("a block is contiguous");
            for (bra, row) in pairs(0).zip(cells.chunks_mut(kets.len())) {
                let places = Vec::from_iter(kets.iter().map(|&ket| pair(bra, ket)));
                row.copy_from_slice(&packed.gather(&places)?);
            }
            Ok(())
        })
    }

    /// Divides each element by its occupied orbitals' energies minus its virtual orbitals' energies.
    /// The first half of the tensor's axes are occupied, and the others virtual.
    pub fn divide_by_energies(&self, tensor: &Tensor) -> Result<Tensor> {
        tensor.indexed_mapv(|index, value| {
            let (holes, particles) = index.split_at(index.len() / 2);
            let gap =
                |(&i, &a): (&usize, &usize)| self.occupied.energies[i] - self.virtuals.energies[a];
            value / holes.iter().zip(particles).map(gap).sum::<f64>()
        })
    }
}

pub struct Amplitudes {
    pub t1: Tensor,
    pub t2: Tensor,
}

impl Amplitudes {
    pub fn zeros_like(other: &Amplitudes) -> Result<Amplitudes> {
        let t1 = Tensor::zeros_like(&other.t1)?;
        let t2 = Tensor::zeros_like(&other.t2)?;
        Ok(Amplitudes { t1, t2 })
    }

    fn scaled_add(&mut self, alpha: f64, other: &Amplitudes) -> Result<()> {
        self.t1.scaled_add(alpha, &other.t1)?;
        self.t2.scaled_add(alpha, &other.t2)
    }

    fn dot(&self, other: &Amplitudes) -> Result<f64> {
        Ok(self.t1.dot(&other.t1)? + self.t2.dot(&other.t2)?)
    }
}

/// Amplitudes, and how far their update moved them.
struct Step {
    amplitudes: Amplitudes,
    change: Amplitudes,
}

/// Pulay's DIIS: the mixture of the steps whose change is least.
fn extrapolate(world: &Group, steps: &[Step]) -> Result<Amplitudes> {
    let mut overlaps = Array2::zeros((steps.len(), steps.len()));
    for i in 0..steps.len() {
        for j in 0..=i {
            overlaps[[i, j]] = steps[i].change.dot(&steps[j].change)?;
            overlaps[[j, i]] = overlaps[[i, j]];
        }
    }
    let ones = GlobalArray::from_elem(world, steps.len(), 1.0)?;
    let weights = GlobalArray::from_array(world, &overlaps)?
        .solve(&ones)?
        .to_array()?;
    let mut mixed = Amplitudes::zeros_like(&steps[0].amplitudes)?;
    for (step, weight) in steps.iter().zip(&weights) {
        mixed.scaled_add(weight / weights.sum(), &step.amplitudes)?;
    }
    Ok(mixed)
}

/// Updates the amplitudes `t` until they no longer change.
pub fn solve(
    molecule: &Molecule,
    mut t: Amplitudes,
    residuals: impl Fn(&Amplitudes) -> Result<Amplitudes>,
) -> Result<Amplitudes> {
    let mut steps = Vec::new();
    for iteration in 1..=MOST_ITERATIONS {
        let start = Instant::now();
        let residuals = residuals(&t)?;
        let t1 = molecule.divide_by_energies(&residuals.t1)?;
        let t2 = molecule.divide_by_energies(&residuals.t2)?;
        let amplitudes = Amplitudes { t1, t2 };
        let seconds = start.elapsed().as_secs_f64();
        let mut change = t;
        change.scaled_add(-1.0, &amplitudes)?;
        let size = change.dot(&change)?.sqrt();
        if molecule.world.rank() == 0 {
            println!("iteration {iteration}: change {size:.1e}, update in {seconds:.4} s");
        }
        if size < CONVERGED {
            return Ok(amplitudes);
        }
        steps.push(Step { amplitudes, change });
        steps.drain(..steps.len().saturating_sub(STEPS_KEPT));
        t = extrapolate(&molecule.world, &steps)?;
    }
    Ok(t)
}

//! Hartree-Fock and MP2 for a molecule with closed shells, from integrals that `water.py` writes.
//!
//! ```sh
//! python water.py cc-pvdz water.npz
//! mpiexec -n 4 hartree_fock water.npz
//! ```

use ga_core::Result;
use ga_core::prelude::*;
use std::path::{Path, PathBuf};

type Matrix = GlobalArray2<f64>;
type Tensor = GlobalArray<f64, Ix4>;

struct Molecule {
    overlap: Matrix,
    /// The kinetic energy and the attraction of the nuclei.
    core: Matrix,
    /// The repulsion `(pq|rs)` of two electrons.
    repulsion: Tensor,
    /// The number of doubly occupied orbitals.
    occupied: usize,
}

/// The self-consistent solution of the Hartree-Fock equations.
struct Solution {
    /// The energy of the electrons, without the repulsion of the nuclei.
    energy: f64,
    /// The energy of each orbital, in ascending order.
    levels: Array1<f64>,
    /// Each column is an orbital.
    orbitals: Matrix,
}

/// Builds the Fock matrix from its own orbitals, again and again, until the density stops changing.
fn hartree_fock(molecule: &Molecule) -> Result<Solution> {
    const MOST_ITERATIONS: usize = 200;
    let Molecule {
        overlap,
        core,
        repulsion,
        occupied,
    } = molecule;
    let mut fock = core.duplicate()?;
    let mut density = Matrix::zeros_like(core)?;
    for _ in 0..MOST_ITERATIONS {
        let (levels, orbitals) = fock.eigh_generalized(overlap)?;
        let filled = orbitals.slice(s![.., ..*occupied])?;
        let mut change = density.duplicate()?;
        density.gemm(2.0, &filled, &filled.t(), 0.0)?;
        change.scaled_add(-1.0, &density)?;

        // The Coulomb and the exchange term.
        fock.assign(core)?;
        fock.contract("pqrs,rs->pq", 1.0, repulsion, &density, 1.0)?;
        fock.contract("prqs,rs->pq", -0.5, repulsion, &density, 1.0)?;
        if change.norm_max()? < 1e-11 {
            let energy = 0.5 * (density.dot(core)? + density.dot(&fock)?);
            return Ok(Solution {
                energy,
                levels,
                orbitals,
            });
        }
    }
    Err(ga_core::Error::NoConvergence)
}

/// The correlation energy of second order.
fn mp2(molecule: &Molecule, solution: &Solution) -> Result<f64> {
    let Solution {
        levels, orbitals, ..
    } = solution;
    let world = orbitals.group();
    // The numbers of all orbitals, of occupied orbitals and of virtual (empty) orbitals.
    let n = levels.len();
    let o = molecule.occupied;
    let filled = orbitals.slice(s![.., ..o])?;
    let empty = orbitals.slice(s![.., o..])?;
    let v = n - o;

    // From (pq|rs) to (ia|jb), one index at a time.
    let mut integrals = Tensor::zeros(world, (o, n, n, n))?;
    integrals.contract("pi,pqrs->iqrs", 1.0, &filled, &molecule.repulsion, 0.0)?;
    let mut transform = |spec: &str, columns: &Patch<f64, Ix2>, shape| -> Result<()> {
        let mut next = Tensor::zeros(world, shape)?;
        next.contract(spec, 1.0, columns, &integrals, 0.0)?;
        integrals = next;
        Ok(())
    };
    transform("rj,iqrs->iqjs", &filled, (o, n, o, n))?;
    transform("qa,iqjs->iajs", &empty, (o, v, o, n))?;
    transform("sb,iajs->iajb", &empty, (o, v, o, v))?;

    let mut amplitudes = integrals.duplicate()?;
    amplitudes.indexed_mapv_inplace(|(i, a, j, b), integral| {
        integral / (levels[i] + levels[j] - levels[o + a] - levels[o + b])
    })?;
    let exchanged = integrals.permuted_axes([0, 3, 2, 1])?;
    Ok(2.0 * amplitudes.dot(&integrals)? - amplitudes.dot(&exchanged)?)
}

/// Compares an `energy` with PySCF's, which the file holds under `name`.
fn check(world: &Group, file: &mut NpzReader, name: &str, energy: f64) -> Result<()> {
    let error = (energy - file.scalar::<f64>(name)?).abs();
    assert!(error < 1e-9, "{name} is {energy}, off by {error}");
    if world.rank() == 0 {
        println!("{name}: {energy:.10} hartree, {error:.0e} from PySCF");
    }
    Ok(())
}

/// Runs on any number of ranks, and checks both energies against PySCF's.
pub fn run(path: &Path) -> Result<()> {
    let world = ga_core::init()?;
    let mut file = NpzReader::open(&world, path)?;
    let molecule = Molecule {
        overlap: file.load("overlap")?,
        core: file.load("core")?,
        repulsion: file.load("repulsion")?,
        occupied: file.scalar::<i64>("occupied")? as usize,
    };
    let solution = hartree_fock(&molecule)?;
    let total_energy = solution.energy + file.scalar::<f64>("nuclei")?;
    let correlation_energy = mp2(&molecule, &solution)?;
    check(&world, &mut file, "hartree_fock", total_energy)?;
    check(&world, &mut file, "mp2", correlation_energy)
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1);
    run(&path.map_or("water.npz".into(), PathBuf::from))
}

//! CCSD(T) in spin orbitals, for open shells: `spin_orbitals FILE.npz`, where `integrals.py --cation` has
//! written the file.
//!
//! The equations are those of Stanton et al., J. Chem. Phys. 94, 4334 (1991). The indices i to n are
//! occupied orbitals, and a to f are virtual. The triples are stored whole, so this program suits small molecules.

mod molecule;

use ga_tensor::Result;
use ga_tensor::prelude::*;
use molecule::{Amplitudes, Molecule, Tensor, solve};
use std::path::Path;

/// A tensor of zeros over the spaces `name`, which conserves spin from the first half of its axes to the
/// second half. Within each half, the tensor is antisymmetric in neighbouring axes of the same space.
fn zeros(molecule: &Molecule, name: &str) -> Result<Tensor> {
    let half = name.len() / 2;
    let spin_of = |labels: &[i32]| labels.iter().copied().map(molecule::spin).sum::<i32>();
    let conserves_spin = |labels: &[i32]| spin_of(&labels[..half]) == spin_of(&labels[half..]);
    let mut builder = molecule.builder(name).allow_labels(conserves_spin);
    for axis in (1..name.len()).filter(|&axis| axis != half) {
        if name.as_bytes()[axis - 1] == name.as_bytes()[axis] {
            let mut axes = Vec::from_iter(0..name.len());
            axes.swap(axis - 1, axis);
            builder = builder.antisymmetric(axes);
        }
    }
    Tensor::zeros(&molecule.world, &builder.build()?)
}

/// The integrals <pq||rs> = (pr|qs) - (ps|qr).
struct Integrals {
    oooo: Tensor,
    ooov: Tensor,
    oovv: Tensor,
    ovvo: Tensor,
    ovvv: Tensor,
    vvvv: Tensor,
}

impl Integrals {
    fn new(molecule: &Molecule, packed: &GlobalArray1<f64>) -> Result<Integrals> {
        let antisymmetrised = |name: &str| -> Result<Tensor> {
            let reordered =
                |axes: [usize; 4]| String::from_iter(axes.map(|axis| &name[axis..=axis]));
            let direct = molecule.integrals(&reordered([0, 2, 1, 3]), packed)?;
            let exchange = molecule.integrals(&reordered([0, 3, 1, 2]), packed)?;
            let mut integrals = zeros(molecule, name)?;
            integrals.add_projection("prqs->pqrs", 1.0, &direct)?;
            integrals.add_projection("psqr->pqrs", -1.0, &exchange)?;
            Ok(integrals)
        };
        Ok(Integrals {
            oooo: antisymmetrised("oooo")?,
            ooov: antisymmetrised("ooov")?,
            oovv: antisymmetrised("oovv")?,
            ovvo: antisymmetrised("ovvo")?,
            ovvv: antisymmetrised("ovvv")?,
            vvvv: antisymmetrised("vvvv")?,
        })
    }
}

/// t2 plus `weight` times t(i, a) t(j, b) - t(i, b) t(j, a).
fn tau(t: &Amplitudes, weight: f64) -> Result<Tensor> {
    let mut tau = t.t2.duplicate()?;
    tau.add_projection("ia,jb->ijab", 2.0 * weight, (&t.t1, &t.t1))?;
    Ok(tau)
}

/// The residuals, before they are divided by the orbitals' energies. A permutation operator P(ij) is
/// twice a projection.
fn residuals(g: &Integrals, t: &Amplitudes) -> Result<Amplitudes> {
    let Amplitudes { t1, t2 } = t;
    let half_tau = tau(t, 0.5)?;
    let tau = tau(t, 1.0)?;
    let mut f_vv: Tensor = einsum("mf,mafe->ae", (t1, &g.ovvv))?;
    f_vv.add_einsum("mnaf,mnef->ae", -0.5, (&half_tau, &g.oovv))?;
    let mut f_oo: Tensor = einsum("ne,mnie->mi", (t1, &g.ooov))?;
    f_oo.add_einsum("inef,mnef->mi", 0.5, (&half_tau, &g.oovv))?;
    let f_ov: Tensor = einsum("nf,mnef->me", (t1, &g.oovv))?;

    let Amplitudes {
        t1: mut r1,
        t2: mut r2,
    } = Amplitudes::zeros_like(t)?;
    r1.add_einsum("ie,ae->ia", 1.0, (t1, &f_vv))?;
    r1.add_einsum("ma,mi->ia", -1.0, (t1, &f_oo))?;
    r1.add_einsum("imae,me->ia", 1.0, (t2, &f_ov))?;
    r1.add_einsum("nf,nafi->ia", 1.0, (t1, &g.ovvo))?;
    r1.add_einsum("imef,maef->ia", -0.5, (t2, &g.ovvv))?;
    r1.add_einsum("mnae,mnie->ia", -0.5, (t2, &g.ooov))?;

    let mut woooo = g.oooo.duplicate()?;
    woooo.add_projection("je,mnie->mnij", 2.0, (t1, &g.ooov))?;
    woooo.add_einsum("ijef,mnef->mnij", 0.5, (&tau, &g.oovv))?;
    let mut wovvo = g.ovvo.duplicate()?;
    wovvo.add_einsum("jf,mbef->mbej", 1.0, (t1, &g.ovvv))?;
    wovvo.add_einsum("nb,mnje->mbej", 1.0, (t1, &g.ooov))?;
    wovvo.add_einsum("jnfb,mnef->mbej", -0.5, (t2, &g.oovv))?;
    wovvo.add_einsum("jf,nb,mnef->mbej", -1.0, (t1, t1, &g.oovv))?;
    f_vv.add_einsum("mb,me->be", -0.5, (t1, &f_ov))?;
    f_oo.add_einsum("je,me->mj", 0.5, (t1, &f_ov))?;

    r2.scaled_add(1.0, &g.oovv)?;
    r2.add_einsum("mnab,mnij->ijab", 0.5, (&tau, &woooo))?;
    r2.add_einsum("ijef,abef->ijab", 0.5, (&tau, &g.vvvv))?;
    r2.add_projection("ijef,mb,maef->ijab", 1.0, (&tau, t1, &g.ovvv))?;
    r2.add_projection("ijae,be->ijab", 2.0, (t2, &f_vv))?;
    r2.add_projection("imab,mj->ijab", -2.0, (t2, &f_oo))?;
    r2.add_projection("imae,mbej->ijab", 4.0, (t2, &wovvo))?;
    r2.add_projection("ie,ma,mbej->ijab", -4.0, (t1, t1, &g.ovvo))?;
    r2.add_projection("ie,jeab->ijab", -2.0, (t1, &g.ovvv))?;
    r2.add_projection("ma,ijmb->ijab", -2.0, (t1, &g.ooov))?;
    Ok(Amplitudes { t1: r1, t2: r2 })
}

/// The (T) correction. P(i/jk) P(a/bc) has nine terms, and so is nine times a projection.
fn triples(molecule: &Molecule, g: &Integrals, t: &Amplitudes) -> Result<f64> {
    let mut connected = zeros(molecule, "ooovvv")?;
    connected.add_projection("jkae,iebc->ijkabc", -9.0, (&t.t2, &g.ovvv))?;
    connected.add_projection("imbc,jkma->ijkabc", -9.0, (&t.t2, &g.ooov))?;
    let mut all = connected.duplicate()?;
    all.add_projection("ia,jkbc->ijkabc", 9.0, (&t.t1, &g.oovv))?;
    // The sum meets each set of orbitals in 6 orders of i, j, k and 6 orders of a, b, c.
    Ok(molecule.divide_by_energies(&connected)?.dot(&all)? / 36.0)
}

/// Prints both energies, and returns the sum of their distances from PySCF's.
pub fn run(path: &Path) -> Result<f64> {
    let world = ga_core::init()?;
    let mut file = NpzReader::open(&world, path)?;
    let molecule = Molecule::read(&world, &mut file)?;
    let g = Integrals::new(&molecule, &file.load("integrals")?)?;
    let start = Amplitudes {
        t1: zeros(&molecule, "ov")?,
        t2: zeros(&molecule, "oovv")?,
    };
    let t = solve(&molecule, start, |t| residuals(&g, t))?;
    let ccsd = g.oovv.dot(&tau(&t, 1.0)?)? / 4.0;
    let triples = triples(&molecule, &g, &t)?;
    if world.rank() == 0 {
        println!("CCSD {ccsd:.10}\n(T) {triples:.10}");
    }
    let ccsd_error = ccsd - file.scalar::<f64>("ccsd")?;
    let triples_error = triples - file.scalar::<f64>("triples")?;
    Ok(ccsd_error.abs() + triples_error.abs())
}

fn main() -> Result<()> {
    let path = std::env::args_os()
        .nth(1)
        .expect("usage: spin_orbitals FILE.npz");
    let error = run(path.as_ref())?;
    assert!(error < 1e-8, "the energies are {error:e} from PySCF's");
    Ok(())
}

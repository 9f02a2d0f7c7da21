//! Closed-shell CCSD(T): `ccsd FILE.npz`, where `integrals.py` has written the file.
//!
//! The indices i to l are occupied orbitals, and a to d are virtual. Integrals are in chemists' order.

mod molecule;

use ga_tensor::Result;
use ga_tensor::prelude::*;
use molecule::{Amplitudes, Molecule, Tensor, solve};
use std::path::Path;
use std::time::Instant;

/// t(i, j, a, b) = t(j, i, b, a)
const PAIRS: [usize; 4] = [1, 0, 3, 2];

struct Integrals {
    oooo: Tensor,
    ovoo: Tensor,
    oovv: Tensor,
    ovov: Tensor,
    ovvv: Tensor,
    /// 2 (kc|ld) - (kd|lc)
    l: Tensor,
}

/// 2 x minus the permutation of x that the equation `exchange` describes.
fn twice_less_exchange(exchange: &str, x: &Tensor) -> Result<Tensor> {
    let mut result = x.duplicate()?;
    result.scale(2.0)?;
    result.add_einsum(exchange, -1.0, x)?;
    Ok(result)
}

/// t(i, j, a, b) + t(i, a) t(j, b)
fn tau(t: &Amplitudes) -> Result<Tensor> {
    let mut tau = t.t2.duplicate()?;
    tau.add_einsum("ia,jb->ijab", 1.0, (&t.t1, &t.t1))?;
    Ok(tau)
}

/// The residuals before they are divided by the orbitals' energies, as in Hirata et al., J. Chem. Phys.
/// 120, 2581 (2004).
fn residuals(
    molecule: &Molecule,
    g: &Integrals,
    vvvv: &Tensor,
    t: &Amplitudes,
) -> Result<Amplitudes> {
    let zeros = |name| Tensor::zeros(&molecule.world, &molecule.builder(name).build()?);
    let Amplitudes { t1, t2 } = t;
    let tau = tau(t)?;
    let theta = twice_less_exchange("ijba->ijab", t2)?;
    let sigma = twice_less_exchange("ijba->ijab", &tau)?;
    let mut f_oo: Tensor = einsum("kcld,ilcd->ki", (&g.l, &tau))?;
    let mut f_vv = zeros("vv")?;
    f_vv.add_einsum("kcld,klad->ac", -1.0, (&g.l, &tau))?;
    let f_ov: Tensor = einsum("kcld,ld->kc", (&g.l, t1))?;

    let Amplitudes {
        t1: mut r1,
        t2: mut r2,
    } = Amplitudes::zeros_like(t)?;
    r1.add_einsum("ac,ic->ia", 1.0, (&f_vv, t1))?;
    r1.add_einsum("ki,ka->ia", -1.0, (&f_oo, t1))?;
    r1.add_einsum("kc,ic,ka->ia", 1.0, (&f_ov, t1, t1))?;
    r1.add_einsum("kc,kica->ia", 1.0, (&f_ov, &theta))?;
    r1.add_einsum("kcia,kc->ia", 2.0, (&g.ovov, t1))?;
    r1.add_einsum("kiac,kc->ia", -1.0, (&g.oovv, t1))?;
    r1.add_einsum("kdac,ikcd->ia", 1.0, (&g.ovvv, &sigma))?;
    r1.add_einsum("lcki,klac->ia", -1.0, (&g.ovoo, &sigma))?;

    f_oo.add_einsum("lcki,lc->ki", 2.0, (&g.ovoo, t1))?;
    f_oo.add_einsum("kcli,lc->ki", -1.0, (&g.ovoo, t1))?;
    f_vv.add_einsum("kdac,kd->ac", 2.0, (&g.ovvv, t1))?;
    f_vv.add_einsum("kcad,kd->ac", -1.0, (&g.ovvv, t1))?;

    // Twice a projection onto PAIRS is a term plus its image under (ia) <-> (jb).
    let mut woooo: Tensor = einsum("kcld,ijcd->klij", (&g.ovov, &tau))?;
    woooo.add_einsum("kilj->klij", 1.0, &g.oooo)?;
    woooo.add_projection("lcki,jc->klij", 2.0, (&g.ovoo, t1))?;

    let mut x = zeros("oovv")?;
    x.add_einsum("id,la->ilda", 1.0, (t1, t1))?;
    x.scaled_add(0.5, t2)?;
    let mut direct = zeros("oovv")?;
    direct.add_einsum("kcad,id->ikac", 1.0, (&g.ovvv, t1))?;
    direct.add_einsum("kcia->ikac", 1.0, &g.ovov)?;
    direct.add_einsum("kcli,la->ikac", -1.0, (&g.ovoo, t1))?;
    direct.add_einsum("ldkc,ilda->ikac", -1.0, (&g.ovov, &x))?;
    direct.add_einsum("ldkc,ilad->ikac", 0.5, (&g.l, t2))?;
    let mut exchange = zeros("oovv")?;
    exchange.add_einsum("kdac,id->ikac", 1.0, (&g.ovvv, t1))?;
    exchange.add_einsum("kiac->ikac", 1.0, &g.oovv)?;
    exchange.add_einsum("lcki,la->ikac", -1.0, (&g.ovoo, t1))?;
    exchange.add_einsum("lckd,ilda->ikac", -1.0, (&g.ovov, &x))?;

    let mut z = zeros("ooov")?;
    z.add_einsum("kdac,ijcd->ijka", 1.0, (&g.ovvv, &tau))?;
    z.add_einsum("iajk->ijka", 1.0, &g.ovoo)?;
    z.add_einsum("kcia,jc->ijka", 1.0, (&g.ovov, t1))?;
    z.add_einsum("kjac,ic->ijka", 1.0, (&g.oovv, t1))?;

    r2.add_einsum("iajb->ijab", 1.0, &g.ovov)?;
    r2.add_einsum("klij,klab->ijab", 1.0, (&woooo, &tau))?;
    r2.add_einsum("acbd,ijcd->ijab", 1.0, (vvvv, &tau))?;
    r2.add_projection("iacb,jc->ijab", 2.0, (&g.ovvv, t1))?;
    r2.add_projection("ijka,kb->ijab", -2.0, (&z, t1))?;
    r2.add_projection("ac,ijcb->ijab", 2.0, (&f_vv, t2))?;
    r2.add_projection("ki,kjab->ijab", -2.0, (&f_oo, t2))?;
    r2.add_projection("ikac,kjcb->ijab", 2.0, (&direct, &theta))?;
    r2.add_projection("ikac,kjcb->ijab", -2.0, (&exchange, t2))?;
    r2.add_projection("ikbc,kjac->ijab", -2.0, (&exchange, t2))?;
    Ok(Amplitudes { t1: r1, t2: r2 })
}

const EVEN_PERMUTATIONS: usize = 3;
/// The even permutations come first.
const PERMUTATIONS: [[usize; 3]; 6] = [
    [0, 1, 2],
    [1, 2, 0],
    [2, 0, 1],
    [0, 2, 1],
    [1, 0, 2],
    [2, 1, 0],
];

/// The (T) correction, as a loop over tasks that each use `einsum` on arrays of their own.
fn triples(molecule: &Molecule, g: &Integrals, t: &Amplitudes) -> Result<f64> {
    let eo = &molecule.occupied.energies;
    let ev = &molecule.virtuals.energies;
    let t1 = t.t1.to_dense::<Ix2>()?.to_array()?;
    let ovvv = g.ovvv.to_dense::<Ix4>()?;
    let ovoo = g.ovoo.to_dense::<Ix4>()?;
    let ovov = g.ovov.to_dense::<Ix4>()?;
    let t2 = t.t2.to_dense::<Ix4>()?;
    // A task is a pair i >= j. The longest tasks come first.
    let mut tasks = Vec::new();
    for i in (0..eo.len()).rev() {
        tasks.extend((0..=i).rev().map(|j| (i, j)));
    }
    let mut w = Array3::zeros([ev.len(); 3]);
    // The parts of `ovvv` for i, j and k.
    let mut slabs = [w.clone(), w.clone(), w.clone()];
    let mut energy = 0.0;
    for task in molecule.world.task_counter(tasks.len())? {
        let (i, j) = tasks[task];
        ovvv.get_into(s![i, .., .., ..], &mut slabs[0])?;
        ovvv.get_into(s![j, .., .., ..], &mut slabs[1])?;
        for k in (0..=j).filter(|&k| k != i) {
            ovvv.get_into(s![k, .., .., ..], &mut slabs[2])?;
            w.fill(0.0);
            for order in PERMUTATIONS {
                let [i, j, k] = order.map(|n| [i, j, k][n]);
                let mut w = w.view_mut().permuted_axes(order);
                let t2_kj = t2.get(s![k, j, .., ..])?;
                w.add_einsum("abd,cd->abc", 1.0, (&slabs[order[0]], &t2_kj))?;
                let ovoo_ij = ovoo.get(s![i, .., j, ..])?;
                let t2_k = t2.get(s![.., k, .., ..])?;
                w.add_einsum("al,lbc->abc", -1.0, (&ovoo_ij, &t2_k))?;
            }
            let pair = |p: usize, q: usize| ovov.get(s![p, .., q, ..]);
            let ij = pair(i, j)?;
            let ik = pair(i, k)?;
            let jk = pair(j, k)?;
            let singles = |[a, b, c]: [usize; 3]| {
                ij[[a, b]] * t1[[k, c]] + ik[[a, c]] * t1[[j, b]] + jk[[b, c]] * t1[[i, a]]
            };
            // Three different orbitals have twice as many orders as three with a repeat.
            let weight = if i == j || j == k { 1.0 } else { 2.0 };
            energy += weight * triples_energy(&w, singles, eo[i] + eo[j] + eo[k], ev);
        }
    }
    molecule.world.sum(energy)
}

/// Sums of the connected triples `w`, and of all triples `v`, over some permutations.
#[derive(Default)]
struct Sums {
    w: f64,
    v: f64,
}

/// The energy of one i, j and k, from their connected triples `w`.
fn triples_energy(
    w: &Array3<f64>,
    singles: impl Fn([usize; 3]) -> f64,
    occupied_energy: f64,
    ev: &[f64],
) -> f64 {
    let mut energy = 0.0;
    for (a, b) in (0..ev.len()).flat_map(|a| (0..=a).map(move |b| (a, b))) {
        for c in 0..=b {
            let mut direct = 0.0;
            let mut even = Sums::default();
            let mut odd = Sums::default();
            for (number, order) in PERMUTATIONS.into_iter().enumerate() {
                let abc = order.map(|n| [a, b, c][n]);
                let v = w[abc] + singles(abc);
                direct += w[abc] * v;
                let is_even = number < EVEN_PERMUTATIONS;
                let sums = if is_even { &mut even } else { &mut odd };
                sums.w += w[abc];
                sums.v += v;
            }
            // How many of the permutations give the same a, b and c.
            let repeats = match (a == b, b == c) {
                (true, true) => 6.0,
                (false, false) => 1.0,
                _ => 2.0,
            };
            let numerator =
                3.0 * direct + even.w * (even.v - 2.0 * odd.v) + odd.w * (odd.v - 2.0 * even.v);
            energy += numerator / (repeats * (occupied_energy - ev[a] - ev[b] - ev[c]));
        }
    }
    energy
}

/// Prints both energies, and returns the sum of their distances from PySCF's.
pub fn run(path: &Path) -> Result<f64> {
    let world = ga_core::init()?;
    let mut file = NpzReader::open(&world, path)?;
    let molecule = Molecule::read(&world, &mut file)?;
    let packed = file.load("integrals")?;
    let ovov = molecule.integrals("ovov", &packed)?;
    let g = Integrals {
        oooo: molecule.integrals("oooo", &packed)?,
        ovoo: molecule.integrals("ovoo", &packed)?,
        oovv: molecule.integrals("oovv", &packed)?,
        ovvv: molecule.integrals("ovvv", &packed)?,
        l: twice_less_exchange("kdlc->kcld", &ovov)?,
        ovov,
    };
    let vvvv = molecule.integrals("vvvv", &packed)?;
    drop(packed);
    let t1 = Tensor::zeros(&world, &molecule.builder("ov").build()?)?;
    let t2 = Tensor::zeros(&world, &molecule.builder("oovv").symmetric(PAIRS).build()?)?;
    let t = solve(&molecule, Amplitudes { t1, t2 }, |t| {
        residuals(&molecule, &g, &vvvv, t)
    })?;
    let ccsd = einsum::<Tensor>("iajb,ijab->", (&g.l, &tau(&t)?))?.sum()?;
    drop(vvvv);
    let start = Instant::now();
    let triples = triples(&molecule, &g, &t)?;
    if world.rank() == 0 {
        println!(
            "CCSD {ccsd:.10}\n(T) {triples:.10} in {:.4} s",
            start.elapsed().as_secs_f64()
        );
    }
    let ccsd_error = ccsd - file.scalar::<f64>("ccsd")?;
    let triples_error = triples - file.scalar::<f64>("triples")?;
    Ok(ccsd_error.abs() + triples_error.abs())
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).expect("usage: ccsd FILE.npz");
    let error = run(path.as_ref())?;
    assert!(error < 1e-8, "the energies are {error:e} from PySCF's");
    Ok(())
}

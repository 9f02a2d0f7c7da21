//! One update of CCSD's amplitudes on dense arrays, with the sizes of the water dimer in cc-pVTZ.
//!
//! The equations are those of `ga-tensor`'s example. The elements are made up, which changes no time.

use crate::race;
use ga_core::Result;
use ga_core::prelude::*;

type Matrix = GlobalArray2<f64>;
type Tensor = GlobalArray<f64, Ix4>;

const OCCUPIED: usize = 10;
const VIRTUALS: usize = 106;

struct Integrals {
    oooo: Tensor,
    ovoo: Tensor,
    oovv: Tensor,
    ovov: Tensor,
    ovvv: Tensor,
    vvvv: Tensor,
    /// 2 (kc|ld) - (kd|lc)
    l: Tensor,
}

pub fn iteration(world: &Group) -> Result<()> {
    let o = OCCUPIED;
    let v = VIRTUALS;
    let tensor = |shape| Tensor::from_elem(world, shape, 1e-3);
    let g = Integrals {
        oooo: tensor([o, o, o, o])?,
        ovoo: tensor([o, v, o, o])?,
        oovv: tensor([o, o, v, v])?,
        ovov: tensor([o, v, o, v])?,
        ovvv: tensor([o, v, v, v])?,
        vvvv: tensor([v, v, v, v])?,
        l: tensor([o, v, o, v])?,
    };
    let t1 = Matrix::from_elem(world, (o, v), 1e-3)?;
    let t2 = tensor([o, o, v, v])?;
    let [seconds] = race(world, 5, [&mut || update(&g, &t1, &t2)])?;
    if world.rank() == 0 {
        println!("dense update in {seconds:.4} s");
    }
    Ok(())
}

fn twice_less_exchange(t: &Tensor) -> Result<Tensor> {
    let mut result = Tensor::zeros_like(t)?;
    result.assign_sum(2.0, t, -1.0, &*t.permuted_axes([0, 1, 3, 2])?)?;
    Ok(result)
}

fn update(g: &Integrals, t1: &Matrix, t2: &Tensor) -> Result<()> {
    let world = t1.group();
    let (o, v) = t1.dim();
    let mut tau = t2.duplicate()?;
    tau.contract("ia,jb->ijab", 1.0, t1, t1, 1.0)?;
    let theta = twice_less_exchange(t2)?;
    let sigma = twice_less_exchange(&tau)?;

    let mut f_oo = Matrix::zeros(world, (o, o))?;
    let mut f_vv = Matrix::zeros(world, (v, v))?;
    let mut f_ov = Matrix::zeros(world, (o, v))?;
    f_oo.contract("kcld,ilcd->ki", 1.0, &g.l, &tau, 1.0)?;
    f_vv.contract("kcld,klad->ac", -1.0, &g.l, &tau, 1.0)?;
    f_ov.contract("kcld,ld->kc", 1.0, &g.l, t1, 1.0)?;

    let mut r1 = Matrix::zeros_like(t1)?;
    let mut dressed = f_oo.duplicate()?;
    dressed.contract("kc,ic->ki", -1.0, &f_ov, t1, 1.0)?;
    r1.contract("ac,ic->ia", 1.0, &f_vv, t1, 1.0)?;
    r1.contract("ki,ka->ia", -1.0, &dressed, t1, 1.0)?;
    r1.contract("kc,kica->ia", 1.0, &f_ov, &theta, 1.0)?;
    r1.contract("kcia,kc->ia", 2.0, &g.ovov, t1, 1.0)?;
    r1.contract("kiac,kc->ia", -1.0, &g.oovv, t1, 1.0)?;
    r1.contract("kdac,ikcd->ia", 1.0, &g.ovvv, &sigma, 1.0)?;
    r1.contract("lcki,klac->ia", -1.0, &g.ovoo, &sigma, 1.0)?;

    f_oo.contract("lcki,lc->ki", 2.0, &g.ovoo, t1, 1.0)?;
    f_oo.contract("kcli,lc->ki", -1.0, &g.ovoo, t1, 1.0)?;
    f_vv.contract("kdac,kd->ac", 2.0, &g.ovvv, t1, 1.0)?;
    f_vv.contract("kcad,kd->ac", -1.0, &g.ovvv, t1, 1.0)?;

    let mut woooo = g.oooo.permuted_axes([0, 2, 1, 3])?.duplicate()?;
    woooo.contract("lcki,jc->klij", 1.0, &g.ovoo, t1, 1.0)?;
    woooo.contract("kclj,ic->klij", 1.0, &g.ovoo, t1, 1.0)?;
    woooo.contract("kcld,ijcd->klij", 1.0, &g.ovov, &tau, 1.0)?;

    let mut x = t2.mapv(|t| 0.5 * t)?;
    x.contract("id,la->ilda", 1.0, t1, t1, 1.0)?;
    let mut wvoov = g.ovov.permuted_axes([3, 0, 2, 1])?.duplicate()?;
    wvoov.contract("kcad,id->akic", 1.0, &g.ovvv, t1, 1.0)?;
    wvoov.contract("kcli,la->akic", -1.0, &g.ovoo, t1, 1.0)?;
    wvoov.contract("ldkc,ilda->akic", -1.0, &g.ovov, &x, 1.0)?;
    wvoov.contract("ldkc,ilad->akic", 0.5, &g.l, t2, 1.0)?;
    let mut wvovo = g.oovv.permuted_axes([2, 0, 3, 1])?.duplicate()?;
    wvovo.contract("kdac,id->akci", 1.0, &g.ovvv, t1, 1.0)?;
    wvovo.contract("lcki,la->akci", -1.0, &g.ovoo, t1, 1.0)?;
    wvovo.contract("lckd,ilda->akci", -1.0, &g.ovov, &x, 1.0)?;

    let mut z = g.ovoo.permuted_axes([0, 2, 1, 3])?.duplicate()?;
    z.contract("kdac,ijcd->ijak", 1.0, &g.ovvv, &tau, 1.0)?;
    z.contract("kcia,jc->ijak", 1.0, &g.ovov, t1, 1.0)?;
    z.contract("kjac,ic->ijak", 1.0, &g.oovv, t1, 1.0)?;

    // Terms to which their image under (ia) <-> (jb) is added.
    let mut half = Tensor::zeros_like(t2)?;
    half.contract("iacb,jc->ijab", 1.0, &g.ovvv, t1, 1.0)?;
    half.contract("ijak,kb->ijab", -1.0, &z, t1, 1.0)?;
    half.contract("ac,ijcb->ijab", 1.0, &f_vv, t2, 1.0)?;
    half.contract("ki,kjab->ijab", -1.0, &f_oo, t2, 1.0)?;
    half.contract("akic,kjcb->ijab", 1.0, &wvoov, &theta, 1.0)?;
    half.contract("akci,kjcb->ijab", -1.0, &wvovo, t2, 1.0)?;
    half.contract("bkci,kjac->ijab", -1.0, &wvovo, t2, 1.0)?;

    let mut r2 = Tensor::zeros_like(t2)?;
    r2.assign_sum(1.0, &half, 1.0, &*half.permuted_axes([1, 0, 3, 2])?)?;
    r2.scaled_add(1.0, &*g.ovov.permuted_axes([0, 2, 1, 3])?)?;
    r2.contract("klij,klab->ijab", 1.0, &woooo, &tau, 1.0)?;
    r2.contract("acbd,ijcd->ijab", 1.0, &g.vvvv, &tau, 1.0)?;

    r1.indexed_mapv_inplace(|(i, a), r| r / (1 + i + a) as f64)?;
    r2.indexed_mapv_inplace(|(i, j, a, b), r| r / (1 + i + j + a + b) as f64)
}

//! The routines of BLACS and ScaLAPACK that are used. Elements and scalars are untyped, so that the
//! real and the complex form of a routine have one type. Fortran takes each string's length last.

use mpi::ffi::MPI_Comm;
use std::ffi::{c_char, c_void};

type Int<'a> = &'a i32;
type Letter<'a> = &'a u8;
type Elements = *mut c_void;
type Descriptor<'a> = &'a [i32; 9];

macro_rules! routines {
    ($($($name:ident),+: $arguments:tt;)*) => {
        unsafe extern "C" { $($(pub fn $name $arguments;)+)* }
    };
}

#[rustfmt::skip]
routines! {
    pdpotrf_, pzpotrf_: (uplo: Letter, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor,
        info: &mut i32, uplo_len: usize);
    pdtrsm_, pztrsm_: (side: Letter, uplo: Letter, trans: Letter, diag: Letter, m: Int, n: Int, alpha: &[f64; 2],
        a: Elements, ia: Int, ja: Int, desca: Descriptor, b: Elements, ib: Int, jb: Int, descb: Descriptor);
    pdgetrf_, pzgetrf_: (m: Int, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, ipiv: *mut i32, info: &mut i32);
    pdgetrs_, pzgetrs_: (trans: Letter, n: Int, nrhs: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, ipiv: *mut i32,
        b: Elements, ib: Int, jb: Int, descb: Descriptor, info: &mut i32, trans_len: usize);
    pdgeqrf_, pzgeqrf_: (m: Int, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, tau: Elements,
        work: Elements, lwork: Int, info: &mut i32);
    pdormqr_, pzunmqr_: (side: Letter, trans: Letter, m: Int, n: Int, k: Int, a: Elements, ia: Int, ja: Int,
        desca: Descriptor, tau: *const c_void, c: Elements, ic: Int, jc: Int, descc: Descriptor, work: Elements, lwork: Int,
        info: &mut i32, side_len: usize, trans_len: usize);
    pdgesvd_: (jobu: Letter, jobvt: Letter, m: Int, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, s: *mut f64,
        u: Elements, iu: Int, ju: Int, descu: Descriptor, vt: Elements, ivt: Int, jvt: Int, descvt: Descriptor,
        work: Elements, lwork: Int, info: &mut i32, jobu_len: usize, jobvt_len: usize);
    pzgesvd_: (jobu: Letter, jobvt: Letter, m: Int, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, s: *mut f64,
        u: Elements, iu: Int, ju: Int, descu: Descriptor, vt: Elements, ivt: Int, jvt: Int, descvt: Descriptor,
        work: Elements, lwork: Int, rwork: *mut f64, info: &mut i32, jobu_len: usize, jobvt_len: usize);
    pdsyevd_: (jobz: Letter, uplo: Letter, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, w: *mut f64,
        z: Elements, iz: Int, jz: Int, descz: Descriptor, work: Elements, lwork: Int, iwork: *mut i32, liwork: Int,
        info: &mut i32, jobz_len: usize, uplo_len: usize);
    pzheevd_: (jobz: Letter, uplo: Letter, n: Int, a: Elements, ia: Int, ja: Int, desca: Descriptor, w: *mut f64,
        z: Elements, iz: Int, jz: Int, descz: Descriptor, work: Elements, lwork: Int, rwork: *mut f64, lrwork: Int,
        iwork: *mut i32, liwork: Int, info: &mut i32, jobz_len: usize, uplo_len: usize);
    Cblacs_gridinit: (context: &mut i32, order: *const c_char, rows: i32, columns: i32);
    Cblacs_gridexit, Cfree_blacs_system_handle: (handle: i32);
}

unsafe extern "C" {
    pub fn Csys2blacs_handle(communicator: MPI_Comm) -> i32;
}

//! The routines of BLACS and ScaLAPACK that we call.
//!
//! Elements and scalars are untyped, so that the real and the complex form of a routine have one type.
//! Fortran takes every argument by reference, and the length of each string as an extra last argument.

use mpi::ffi::MPI_Comm;
use std::ffi::{c_char, c_void};

type Int<'a> = &'a i32;
type Letter<'a> = &'a u8;
type Elements = *mut c_void;
type Descriptor<'a> = &'a ArrayDescriptor;

/// The nine integers by which ScaLAPACK knows the shape and the layout of a matrix.
#[repr(C)]
pub struct ArrayDescriptor {
    /// [`DENSE`] is the only kind that we use.
    pub kind: i32,
    /// BLACS's handle of the grid of ranks.
    pub context: i32,
    pub rows: i32,
    pub columns: i32,
    pub block_rows: i32,
    pub block_columns: i32,
    /// The row and the column of the grid that hold the first block.
    pub first_grid_row: i32,
    pub first_grid_column: i32,
    /// The distance between the columns of this rank's part, in elements.
    pub leading_dimension: i32,
}

/// The kind of a dense, block-cyclic matrix.
pub const DENSE: i32 = 1;

/// The first row or column of a matrix. Every routine takes where its operands start, counting from 1.
pub const FIRST: Int = &1;

/// The length of a string argument, all of which have one letter.
pub const LETTER_LEN: usize = 1;

/// Given as the length of a workspace, this makes a routine do nothing but write the length that it
/// wants to the workspace's first element.
pub const QUERY: i32 = -1;

// The letters that select what a routine does.
pub const LOWER: Letter = &b'L';
pub const UPPER: Letter = &b'U';
pub const FROM_THE_LEFT: Letter = &b'L';
pub const NON_UNIT_DIAGONAL: Letter = &b'N';
pub const NO_TRANSPOSE: Letter = &b'N';
pub const TRANSPOSE: Letter = &b'T';
pub const CONJUGATE_TRANSPOSE: Letter = &b'C';
pub const WITH_VECTORS: Letter = &b'V';

/// Declares routines, of which several may share one list of arguments.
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

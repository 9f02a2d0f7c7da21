//! Making sparse matrices. `benchmarks/sparse.py` runs this beside SciPy, once for each row.

use ga_core::Result;
use ga_core::prelude::*;
use std::time::Instant;

const ROWS: usize = 1_000_000;
const ENTRIES: usize = 10 * ROWS;
const BAND_ROWS: usize = 20_000;
const DIAGONALS: usize = 40;

/// A field of `/proc/self/status`, in MiB.
fn mebibytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has it");
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let number = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<f64>().ok());
    number.expect("a size") / 1024.0
}

/// Prints the entries, the slowest rank's seconds, and the most that a rank's memory has been above `before`.
fn measure(
    world: &Group,
    before: f64,
    make: impl FnOnce() -> Result<SparseMatrix<f64>>,
) -> Result<()> {
    // A virtual machine is slow to supply memory that has not been used lately, so use some first.
    drop(std::hint::black_box(vec![1_u8; 512 << 20]));
    // This forgets the peak so far.
    std::fs::write("/proc/self/clear_refs", "5")?;
    world.sync()?;
    let start = Instant::now();
    let matrix = make()?;
    let seconds = world.all_reduce(start.elapsed().as_secs_f64(), f64::max)?;
    let peak = world.all_reduce(mebibytes("VmHWM:") - before, f64::max)?;
    if world.rank() == 0 {
        println!("{} {seconds} {peak}", matrix.nnz());
    }
    Ok(())
}

/// A row or column that looks random. This is SplitMix64's last step, as in `benchmarks/sparse.py`.
fn scattered(number: usize) -> u32 {
    let mut x = (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    ((x ^ (x >> 31)) % ROWS as u64) as u32
}

fn own_triplets(world: &Group) -> Vec<(u32, u32, f64)> {
    let own = (world.rank()..ENTRIES).step_by(world.size());
    own.map(|i| (scattered(i), scattered(ENTRIES + i), 1.0))
        .collect()
}

fn from_triplets(world: &Group, triplets: &[(u32, u32, f64)]) -> Result<SparseMatrix<f64>> {
    let triplets = triplets
        .iter()
        .map(|&(i, j, x)| (i as usize, j as usize, x));
    SparseMatrix::from_triplets(world, (ROWS, ROWS), triplets)
}

/// The memory counts the triplets, as 32-bit indices and doubles.
pub fn assemble(world: &Group) -> Result<()> {
    let before = mebibytes("VmRSS:");
    let triplets = own_triplets(world);
    measure(world, before, || from_triplets(world, &triplets))
}

/// The memory counts the matrix and its transpose.
pub fn transpose(world: &Group) -> Result<()> {
    let before = mebibytes("VmRSS:");
    let matrix = from_triplets(world, &own_triplets(world))?;
    measure(world, before, || matrix.transpose())
}

/// The memory counts the band and its square.
pub fn square(world: &Group) -> Result<()> {
    let before = mebibytes("VmRSS:");
    let rows = (world.rank()..BAND_ROWS).step_by(world.size());
    let triplets = rows.flat_map(|i| (i..BAND_ROWS.min(i + DIAGONALS)).map(move |j| (i, j, 1.0)));
    let band = SparseMatrix::from_triplets(world, (BAND_ROWS, BAND_ROWS), triplets)?;
    measure(world, before, || band.matmul(&band))
}

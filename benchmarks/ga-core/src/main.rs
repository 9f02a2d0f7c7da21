//! The rows of `c/ga.c`, with the same data and checks, written with `ga-core`.

mod timing;

use ga_core::prelude::*;
use ga_core::{Result, TaskCounter};
use timing::Timing;

/// The arrays are square, and most rows use this side.
const N: usize = 1024;
/// The side of a tile.
const TILE: usize = 16;
/// The number of tiles along a side of an array.
const TILES: usize = N / TILE;
/// The number of cells that each rank scatters to.
const SCATTERED: usize = 4096;
/// Each of a rank's scattered cells lies in its own run of this many consecutive cells.
const RUN: usize = N * N / SCATTERED;
/// The side of the small matrix product.
const SMALL: usize = 128;
/// The side of the large matrix product.
const LARGE: usize = 2048;
/// The side of the array that is created and destroyed.
const SHORT_LIVED: usize = 200;
/// The pattern repeats after this many rows or columns.
const PERIOD: usize = 17;

/// Gives the value of an array at a row and a column.
type Formula = fn(usize, usize) -> f64;

fn pattern(row: usize, column: usize) -> f64 {
    ((3 * row + 5 * column) % PERIOD) as f64 - 8.0
}

fn transposed(row: usize, column: usize) -> f64 {
    pattern(column, row)
}

/// The pattern with each tile moved across the diagonal. The tiles themselves are not transposed.
fn mirrored_tiles(row: usize, column: usize) -> f64 {
    pattern(
        column / TILE * TILE + row % TILE,
        row / TILE * TILE + column % TILE,
    )
}

fn zero(_row: usize, _column: usize) -> f64 {
    0.0
}

/// The cell of `run` that `rank` scatters to, counted row by row. The two ranks get different cells.
fn scattered_cell(run: usize, rank: usize) -> usize {
    run * RUN + (run * 97 + rank * 31) % RUN
}

/// 1 in the cells that either rank scatters to, and 0 elsewhere.
fn scattered(row: usize, column: usize) -> f64 {
    let cell = row * N + column;
    let is_hit = (0..2).any(|rank| cell == scattered_cell(cell / RUN, rank));
    f64::from(is_hit)
}

/// The product of the pattern and its transpose, for matrices of side `SIZE`.
fn product<const SIZE: usize>(row: usize, column: usize) -> f64 {
    // The terms of the sum repeat as the pattern does, so one period is enough.
    let repeats = |k: usize| (SIZE - k).div_ceil(PERIOD) as f64;
    (0..PERIOD)
        .map(|k| repeats(k) * pattern(row, k) * transposed(k, column))
        .sum()
}

/// `a` holds the pattern and `c` its transpose. `b` starts at zero.
struct Data {
    world: Group,
    a: GlobalArray2<f64>,
    b: GlobalArray2<f64>,
    c: GlobalArray2<f64>,
    counter: TaskCounter,
    places: Vec<[usize; 2]>,
    values: Vec<f64>,
    dot: Option<f64>,
}

/// Each ticket gets a tile of `a`, and adds it to the tile of `b` across the diagonal.
fn tasks(data: &mut Data) -> Result<()> {
    let mut tile = Array2::zeros((TILE, TILE));
    data.counter.reset()?;
    for ticket in &mut data.counter {
        let i = ticket / TILES * TILE;
        let j = ticket % TILES * TILE;
        data.a.get_into(s![i..i + TILE, j..j + TILE], &mut tile)?;
        data.b
            .accumulate(s![j..j + TILE, i..i + TILE], 1.0, &tile)?;
    }
    data.world.sync()
}

fn scatter_acc(data: &mut Data) -> Result<()> {
    data.b.scatter_accumulate(&data.places, 1.0, &data.values)?;
    data.world.sync()
}

fn dgemm(data: &mut Data) -> Result<()> {
    data.b.gemm(1.0, &data.a, &data.c, 0.0)
}

fn dot(data: &mut Data) -> Result<()> {
    data.dot = Some(data.a.dot(&data.c)?);
    Ok(())
}

fn create_zero_destroy(data: &mut Data) -> Result<()> {
    GlobalArray2::<f64>::zeros(&data.world, (SHORT_LIVED, SHORT_LIVED)).map(drop)
}

/// One timed operation.
struct Row {
    name: &'static str,
    /// Runs one repetition.
    once: fn(&mut Data) -> Result<()>,
    /// The side of the arrays.
    size: usize,
    /// The width of the ghost cells around each block of `a`.
    halo: usize,
    /// What `b` must hold after one repetition.
    result: Formula,
    /// Whether each repetition adds `result` to `b`, as opposed to overwriting `b`.
    accumulates: bool,
}

impl Row {
    /// A row on arrays of the usual size, which leaves `b` at zero.
    const fn new(name: &'static str, once: fn(&mut Data) -> Result<()>) -> Row {
        Row {
            name,
            once,
            size: N,
            halo: 0,
            result: zero,
            accumulates: false,
        }
    }
}

const ROWS: [Row; 9] = [
    Row {
        result: mirrored_tiles,
        accumulates: true,
        ..Row::new("ga_tasks", tasks)
    },
    Row {
        result: scattered,
        accumulates: true,
        ..Row::new("ga_scatter_acc", scatter_acc)
    },
    Row {
        result: transposed,
        ..Row::new("ga_transpose", |data| data.b.assign(&data.a.t()))
    },
    Row {
        size: SMALL,
        result: product::<SMALL>,
        ..Row::new("ga_dgemm_128", dgemm)
    },
    Row {
        size: LARGE,
        result: product::<LARGE>,
        ..Row::new("ga_dgemm_2048", dgemm)
    },
    Row {
        halo: 1,
        ..Row::new("ga_ghosts", |data| data.a.update_ghosts())
    },
    Row::new("ga_dot", dot),
    Row::new("ga_sync", |data| data.world.sync()),
    Row::new("ga_create_zero_destroy", create_zero_destroy),
];

/// Checks that each cell of this rank, ghost cells included, holds `scale` times `formula`.
fn check(
    name: &str,
    array: &GlobalArray2<f64>,
    halo: usize,
    formula: Formula,
    scale: f64,
) -> Result<()> {
    let size = array.shape()[0];
    array.local(|blocks| {
        let (top, left) = blocks[0].start();
        for ((i, j), &cell) in blocks[0].with_ghosts().indexed_iter() {
            // The ghost cells beyond an edge of the array are copies from the opposite edge.
            let i = (top + i + size - halo) % size;
            let j = (left + j + size - halo) % size;
            assert_eq!(cell, scale * formula(i, j), "{name} is wrong at ({i}, {j})");
        }
    })
}

fn run(world: &Group, timing: &Timing, row: Row) -> Result<()> {
    let Row {
        name, size, halo, ..
    } = row;
    let torus = Layout::new((size, size))
        .ghosts((halo, halo))
        .periodic([true; 2]);
    // Multiplying by an odd number shuffles the runs, because their count is a power of two.
    let cells = (0..SCATTERED).map(|i| scattered_cell(i * 40503 % SCATTERED, world.rank()));
    let mut data = Data {
        world: world.clone(),
        a: GlobalArray::from_shape_fn(world, torus, |(i, j)| pattern(i, j))?,
        b: GlobalArray::zeros(world, (size, size))?,
        c: GlobalArray::from_shape_fn(world, (size, size), |(i, j)| transposed(i, j))?,
        counter: world.task_counter(TILES * TILES)?,
        places: cells.map(|cell| [cell / N, cell % N]).collect(),
        values: vec![1.0; SCATTERED],
        dot: None,
    };
    let measured = timing.measure(world, || (row.once)(&mut data))?;
    check(name, &data.a, halo, pattern, 1.0)?;
    let scale = if row.accumulates {
        measured.calls as f64
    } else {
        1.0
    };
    check(name, &data.b, 0, row.result, scale)?;
    if name == "ga_dot" {
        let terms = (0..N * N).map(|i| pattern(i / N, i % N) * transposed(i / N, i % N));
        assert_eq!(data.dot, Some(terms.sum()), "{name} is wrong");
    }
    if world.rank() == 0 {
        println!("row {name} {:.5e}", measured.seconds_per_call * 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    let world = ga_core::init()?;
    let timing = Timing::from_arguments();
    assert_eq!(world.size(), 2, "the rows are for two ranks");
    for row in ROWS {
        // The large product is slow, so it runs only if it is named in full.
        if timing.wants(row.name) && (row.size != LARGE || timing.names(row.name)) {
            run(&world, &timing, row)?;
        }
    }
    Ok(())
}

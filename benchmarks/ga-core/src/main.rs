//! The rows of `c/ga.c`, with the same data and checks, written with `ga-core`.

mod timing;

use ga_core::prelude::*;
use ga_core::{Result, TaskCounter};
use timing::Timing;

const N: usize = 1024;
const TILE: usize = 16;
const TILES: usize = N / TILE;
const SCATTERED: usize = 4096;
const SMALL: usize = 128;
const LARGE: usize = 2048;
const BRIEF: usize = 200;
/// The pattern repeats after this many rows or columns.
const PERIOD: usize = 17;

type Formula = fn(usize, usize) -> f64;

fn pattern(row: usize, column: usize) -> f64 {
    ((3 * row + 5 * column) % PERIOD) as f64 - 8.0
}

fn transposed(row: usize, column: usize) -> f64 {
    pattern(column, row)
}

fn mirrored_tiles(row: usize, column: usize) -> f64 {
    pattern(
        column / TILE * TILE + row % TILE,
        row / TILE * TILE + column % TILE,
    )
}

/// One cell in each run of 256, and another for each rank.
fn scattered_cell(run: usize, rank: usize) -> usize {
    run * 256 + (run * 97 + rank * 31) % 256
}

fn scattered(row: usize, column: usize) -> f64 {
    let cell = row * N + column;
    (0..2)
        .any(|rank| cell == scattered_cell(cell / 256, rank))
        .into()
}

fn product<const SIZE: usize>(row: usize, column: usize) -> f64 {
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
        let (i, j) = (ticket / TILES * TILE, ticket % TILES * TILE);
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
    data.a.dot(&data.c).map(|dot| data.dot = Some(dot))
}

fn create_zero_destroy(data: &mut Data) -> Result<()> {
    GlobalArray2::<f64>::zeros(&data.world, (BRIEF, BRIEF)).map(drop)
}

/// Its name, one repetition, the size, the halo, what `b` must end as, and whether repetitions add up.
type Row = (
    &'static str,
    fn(&mut Data) -> Result<()>,
    usize,
    usize,
    Formula,
    bool,
);

#[rustfmt::skip]
const ROWS: [Row; 9] = [
    ("ga_tasks", tasks, N, 0, mirrored_tiles, true),
    ("ga_scatter_acc", scatter_acc, N, 0, scattered, true),
    ("ga_transpose", |data| data.b.assign(&data.a.t()), N, 0, transposed, false),
    ("ga_dgemm_128", dgemm, SMALL, 0, product::<SMALL>, false),
    ("ga_dgemm_2048", dgemm, LARGE, 0, product::<LARGE>, false),
    ("ga_ghosts", |data| data.a.update_ghosts(), N, 1, |_, _| 0.0, false),
    ("ga_dot", dot, N, 0, |_, _| 0.0, false),
    ("ga_sync", |data| data.world.sync(), N, 0, |_, _| 0.0, false),
    ("ga_create_zero_destroy", create_zero_destroy, N, 0, |_, _| 0.0, false),
];

/// Compares every cell of this rank, and its halo.
fn check(
    name: &str,
    array: &GlobalArray2<f64>,
    halo: usize,
    formula: Formula,
    scale: f64,
) -> Result<()> {
    let size = array.dim().0;
    array.local(|blocks| {
        let (top, left) = blocks[0].start();
        for ((i, j), &cell) in blocks[0].with_ghosts().indexed_iter() {
            let (i, j) = (
                (top + i + size - halo) % size,
                (left + j + size - halo) % size,
            );
            assert_eq!(cell, scale * formula(i, j), "{name} is wrong at ({i}, {j})");
        }
    })
}

fn run(world: &Group, timing: &Timing, (name, once, size, halo, result, adds): Row) -> Result<()> {
    let torus = Layout::new((size, size))
        .ghosts((halo, halo))
        .periodic([true; 2]);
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
    let (seconds, total) = timing.measure(world, || once(&mut data))?;
    check(name, &data.a, halo, pattern, 1.0)?;
    check(
        name,
        &data.b,
        0,
        result,
        if adds { total as f64 } else { 1.0 },
    )?;
    if name == "ga_dot" {
        let terms = (0..N * N).map(|i| pattern(i / N, i % N) * transposed(i / N, i % N));
        assert_eq!(data.dot, Some(terms.sum()), "{name} is wrong");
    }
    if world.rank() == 0 {
        println!("row {name} {:.5e}", seconds * 1e6);
    }
    Ok(())
}

fn main() -> Result<()> {
    let (world, timing) = (ga_core::init()?, Timing::from_arguments());
    assert_eq!(world.size(), 2, "the rows are for two ranks");
    let wanted =
        |&(name, _, size, ..): &Row| timing.wants(name) && (size != LARGE || timing.names(name));
    (ROWS.into_iter().filter(wanted)).try_for_each(|row| run(&world, &timing, row))
}

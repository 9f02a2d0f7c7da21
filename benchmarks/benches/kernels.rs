//! The copy and accumulate kernels, as one rank reaches them through transfers to itself.

use criterion::{BenchmarkId, Criterion, Throughput};
use num_complex::Complex;
use rma_engine::{IoVector, Level, Op, Runtime, Scale, Shape};

/// The bytes from one row of the matrix to the next.
const PITCH: usize = 8256;
const ROWS: usize = 128;

fn operations() -> [(&'static str, Op); 8] {
    [
        ("put", Op::Put),
        ("get", Op::Get),
        ("acc_i32", Op::Accumulate(Scale::I32(3))),
        ("acc_i64", Op::Accumulate(Scale::I64(3))),
        ("acc_f32", Op::Accumulate(Scale::F32(0.5))),
        ("acc_f64", Op::Accumulate(Scale::F64(0.5))),
        (
            "acc_c32",
            Op::Accumulate(Scale::C32(Complex::new(0.5, 2.0))),
        ),
        (
            "acc_c64",
            Op::Accumulate(Scale::C64(Complex::new(0.5, 2.0))),
        ),
    ]
}

fn main() -> rma_engine::Result<()> {
    let mpi = mpi::initialize().expect("MPI starts once");
    let runtime = Runtime::start(&mpi.world())?;
    let memory = runtime.world().allocate(ROWS * PITCH)?;
    let me = runtime.rank();
    let remote = memory.address(0);
    let mut buffer = vec![0_u8; ROWS * PITCH];
    let local = buffer.as_mut_ptr();
    // SAFETY: both sides hold that many bytes, and only this thread uses them.
    unsafe { runtime.transfer(Op::Put, local, me, remote, Shape::bytes(ROWS * PITCH), None)? };

    let mut criterion = Criterion::default().configure_from_args();
    for (name, op) in operations() {
        let mut group = criterion.benchmark_group(format!("{}/{name}", runtime.simd()));
        for row in [16, 128, 1024, 8192] {
            group.throughput(Throughput::Bytes((ROWS * row) as u64));
            let levels = &[Level {
                count: ROWS,
                local: row as isize,
                remote: PITCH as isize,
            }];
            group.bench_function(BenchmarkId::new("rows", row), |timer| {
                let shape = Shape { row, levels };
                timer.iter(|| {
                    // SAFETY: as above.
                    unsafe { runtime.transfer(op, local, me, remote, shape, None) }.unwrap()
                });
            });
            let starts =
                |first: usize, step: usize| Vec::from_iter((first..).step_by(step).take(ROWS));
            let lists = [IoVector {
                bytes: row,
                local: &starts(local as usize, row),
                remote: &starts(remote, PITCH),
            }];
            group.bench_function(BenchmarkId::new("segments", row), |timer| {
                // SAFETY: as above.
                timer.iter(|| unsafe { runtime.transfer_vectors(op, me, &lists, None) }.unwrap());
            });
        }
    }
    criterion.final_summary();
    runtime.shutdown()
}

//! The unchecked layer, used as a runtime library would.

use harness::{Job, Mpi, on_ranks};
use mpi::traits::*;
use rma_window::raw::{Datatype, DerivedType, Local, Op, RawWindow, Remote, subset_communicator};
use rma_window::{Error, Hints, MemoryModel, Result};

/// Each rank works on the next rank's memory.
fn ring(comm: &impl Communicator) -> Result<()> {
    let me = comm.rank() as i64;
    let next = (comm.rank() + 1) % comm.size();
    let mut memory = vec![0i64; 8];
    let long = Datatype::of::<i64>();
    let values = [me + 1, me + 2, me + 3];
    let mut seen = [0i64; 8];
    let mut old = 0;
    // SAFETY: every access is in range, and each buffer is left alone until its flush or wait.
    unsafe {
        let window = RawWindow::create(comm, memory.as_mut_ptr().cast(), 64, &Hints::default())?;
        assert_eq!(window.memory_model(), MemoryModel::Unified);
        window.lock_all()?;
        let source = Local::new(values.as_ptr(), 3, long);
        let strided = DerivedType::hvector(3, 1, 16, long)?;
        window.put(source, Remote::new(next, 0, 1, strided.datatype()))?;
        window.flush(next)?;
        let indexed = DerivedType::hindexed_block(1, &[0, 8, 48], long)?;
        window.accumulate(source, Remote::new(next, 0, 1, indexed.datatype()), Op::Sum)?;
        window.flush_all()?;
        window.fetch_and_op(&-1, &mut old, long, next, 16, Op::Replace)?;
        window.flush(next)?;
        let sink = Local::new(seen.as_mut_ptr(), 8, long);
        let mut request = window.rget(sink, Remote::new(next, 0, 8, long))?;
        request.wait()?;
        assert!(request.test()?);
        window.sync()?;
        window.unlock_all()?;
        window.free()?;
    }
    assert_eq!(old, me + 2);
    assert_eq!(seen, [2 * me + 2, me + 2, -1, 0, me + 3, 0, me + 3, 0]);
    Ok(())
}

#[test]
fn transfers_on_the_world_and_on_a_subset() {
    on_ranks([Job::hosts("AAB").with_tcp_windows()], || {
        let universe = mpi::initialize().unwrap();
        let world = universe.world();
        ring(&world).unwrap();
        let subset = subset_communicator(&world, &[2, 0], 7);
        match world.rank() {
            1 => assert!(matches!(subset, Err(Error::Argument(_)))),
            _ => ring(&subset.unwrap()).unwrap(),
        }
    });
}

#[test]
fn a_window_that_cannot_span_hosts_is_an_error_everywhere() {
    if !Mpi::is_open_mpi_4() {
        return harness::skip("only Open MPI 4 has windows that cannot span hosts");
    }
    let job = Job::hosts("AAB").env("OMPI_MCA_osc", "^ucx,pt2pt");
    on_ranks([job], || {
        let universe = mpi::initialize().unwrap();
        let error = ring(&universe.world()).unwrap_err();
        assert!(error.to_string().contains("osc=sm,pt2pt"), "{error}");
    });
}

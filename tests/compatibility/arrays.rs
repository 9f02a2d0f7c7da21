//! A program on `ga-core`.

use ga_core::prelude::*;
use ga_core::{Block, GlobalView, GlobalViewMut, Mutexes, Result, TaskCounter};
use harness::{Job, on_ranks};

fn groups(world: &Group) -> Result<()> {
    let (rank, size): (usize, usize) = (world.rank(), world.size());
    let half = world.split(rank % 2)?;
    assert_eq!(half.sum(1)?, half.size() as i32);
    assert_eq!(half.broadcast(0, rank)?, rank % 2);
    assert_eq!(world.all_gather(rank)?, Vec::from_iter(0..size));
    assert_eq!(world.all_reduce(rank, usize::max)?, size - 1);
    let mut values = [rank as u8 + 1; 2];
    world.broadcast_slice(0, &mut values)?;
    world.all_reduce_slice(&mut values, |a, b| a + b)?;
    assert_eq!(values, [size as u8; 2]);

    let mut tasks: TaskCounter = world.task_counter(10)?;
    assert_eq!(world.sum(tasks.by_ref().sum::<usize>() as i64)?, 45);
    tasks.reset()?;
    let (mutexes, mut product): (Mutexes, _) =
        (world.mutexes(1)?, GlobalArray::from_elem(world, 1, 1_i64)?);
    let guard = mutexes.lock(0)?;
    let old = product.get_element(0)?;
    product.put_element(0, 2 * old)?;
    drop(guard);
    world.sync()?;
    assert_eq!(product.get_element(0)?, 1 << size);
    Ok(())
}

fn layouts(world: &Group) -> Result<()> {
    let new = || Layout::new((10, 6));
    for layout in [
        new().chunks((0, 6)),
        new().cuts([vec![4], vec![]]),
        new().block_cyclic((2, 2)).grid((world.size(), 1)),
    ] {
        let mut a = GlobalArray2::<i32>::zeros(world, layout)?;
        assert_eq!(
            (a.dim(), a.shape(), a.ndim(), a.len()),
            ((10, 6), &[10, 6][..], 2, 60)
        );
        assert_eq!(a.local_bounds(), a.bounds(world.rank())?);
        a.local_mut(|blocks| {
            for block in blocks {
                block.view_mut().fill(world.rank() as i32);
            }
        })?;
        assert_eq!(a.get_element((9, 5))?, a.owner((9, 5))? as i32);
    }
    let ring = Layout::new(4).ghosts(1).periodic([true]).on_ranks([0]);
    let mut a = GlobalArray::from_shape_fn(world, ring, |i| i as i32)?;
    a.update_ghosts()?;
    a.local(|blocks: &[Block<'_, i32, Ix1>]| {
        for block in blocks {
            assert_eq!((block.start(), block.view().len()), (0, 4));
            assert_eq!(block.with_ghosts(), array![3, 0, 1, 2, 3, 0]);
        }
    })
}

fn one_sided(world: &Group) -> Result<()> {
    let mut a = GlobalArray2::<i64>::zeros(world, (4, 4))?;
    if world.rank() == 0 {
        a.put(s![..;2, 1..3], &array![[1, 2], [3, 4]].t())?;
        a.accumulate(s![2, ..], 10, &array![1, 1, 1, 1])?;
        a.scatter(&[(1, 0), (3, 3)], &[5, 6])?;
        a.scatter_accumulate(&[(1, 0), (1, 0)], 2, &[1, 1])?;
        assert_eq!(a.read_inc((3, 3), 1)?, 6);
        world.fence_all()?;
    }
    world.sync()?;
    assert_eq!(a.get(s![2, ..;-1])?, array![10, 14, 12, 10]);
    assert_eq!(a.gather(&[(1, 0), (3, 3)])?, [9, 7]);
    let (mut corner, mut row) = (Array2::zeros((1, 2)), Array1::zeros(4));
    a.get_periodic(&[-1, -1], &mut corner)?;
    assert_eq!(corner, array![[7, 0]]);
    let sum =
        world.scope(|scope| Ok(scope.get_into(&a, s![0, ..], row.view_mut())?.wait()?.sum()))?;
    assert_eq!(sum, 4);
    let error: ga_core::Error = a.get_element((4, 0)).unwrap_err();
    assert!(!error.to_string().is_empty());
    world.sync()
}

fn algorithms(world: &Group) -> Result<()> {
    let a = GlobalArray::from_shape_fn(world, (3, 2), |(i, j)| (i + j) as f64)?;
    let transposed: GlobalView<'_, f64, Ix2> = a.t();
    let mut c = GlobalArray::from_elem(world, (2, 2), 1.0)?;
    c.gemm(2.0, &transposed, &a, -1.0)?;
    assert_eq!(c.to_array()?, array![[9.0, 15.0], [15.0, 27.0]]);
    assert_eq!(transposed.matmul(&a)?.trace()?, a.dot(&a)?);
    c.symmetrize()?;
    c.shift_diag(1.0)?;
    let diagonal: GlobalArray1<f64> = c.diag()?;
    let mut product = GlobalArray::zeros_like(&diagonal)?;
    product.gemv(1.0, &c, &diagonal, 0.0)?;
    assert_eq!((product.min()?, product.max()?), ((520.0, 0), (934.0, 1)));

    let mut b = a.duplicate()?;
    b.scale(2.0)?;
    b.scaled_add(1.0, &a)?;
    b.zip_mut_with(&a, |b, a| *b -= a)?;
    b.mapv_inplace(|x| -x)?;
    let mut column: GlobalViewMut<'_, f64, Ix1> = b.slice_mut(s![.., 0])?;
    column.fill(0.0)?;
    assert_eq!((b.sum()?, b.norm_l1()?, b.norm_max()?), (-12.0, 12.0, 6.0));
    b.assign(&a)?;
    let z = b.slice(s![1, ..])?.mapv(|x| Complex64::new(0.0, x))?;
    assert_eq!(z.conj_dot(&z)?, Complex64::new(5.0, 0.0));
    Ok(())
}

#[test]
fn program_runs() {
    on_ranks([Job::ranks(2), Job::over_ucx("AAB")], || {
        let world = ga_core::init().unwrap();
        for part in [groups, layouts, one_sided, algorithms] {
            part(&world).unwrap();
        }
    });
}

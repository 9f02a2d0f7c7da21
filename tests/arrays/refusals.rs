//! Bad arguments give errors with the values in them, and change nothing.

use crate::random::Random;
use ga_core::Result;
use ga_core::ndarray::SliceInfoElem;
use ga_core::prelude::*;

#[track_caller]
pub fn refused<T>(outcome: Result<T>, phrase: &str) {
    let message = outcome.err().expect("an error").to_string();
    assert!(message.contains(phrase), "{phrase:?} is not in {message:?}");
}

pub fn patches(world: &Group, random: &mut Random) -> Result<()> {
    let mut pair = random.pair::<f64, _>(world, Ix2(6, 8))?;
    let a = &mut pair.global;
    let ones = Array2::ones((2, 3));
    let past = "index 9 is out of bounds for axis 1, of length 8";
    refused(a.put(s![..2, 6..9], &ones), past);
    refused(
        a.get(s![-7, ..]),
        "index -7 is out of bounds for axis 0, of length 6",
    );
    refused(a.get(s![6, ..]), "index 6");
    refused(a.get(s![isize::MIN.., ..]), "index -9223372036854775808");
    refused(
        a.accumulate(s![..3, ..2], 1.0, &ones),
        "expected [3, 2], found [2, 3]",
    );
    refused(a.owner((0, 9)), past);
    refused(
        a.put_element((usize::MAX, 0), 1.0),
        "index 18446744073709551615",
    );
    refused(a.bounds(99), "rank 99 does not exist");
    let mut late = vec![(0, 0); 40_000];
    late[39_999] = (0, 9);
    refused(a.scatter(&late, &vec![77.0; 40_000]), past);
    refused(a.scatter(&late[..3], &[1.0]), "expected [3], found [1]");
    refused(a.put_periodic(&[0], &ones), "the start has 1 axes, not 2");
    refused(
        a.put_periodic(&[0, 0], &Array2::ones((7, 1))),
        "[7, 1] into [6, 8]",
    );
    refused(
        world.scope(|scope| scope.put(a, s![.., ..], ones.view()).map(drop)),
        "found [2, 3]",
    );
    assert_eq!(
        a.get(s![..;isize::MAX, ..;isize::MIN])?,
        array![[pair.model[(0, 7)]]]
    );

    let b = a.t().duplicate()?;
    let v = GlobalArray1::zeros(world, 7)?;
    refused(a.assign(&b), "expected [6, 8], found [8, 6]");
    refused(a.dot(&b), "expected [6, 8], found [8, 6]");
    refused(a.gemm(1.0, &b, &b, 0.0), "expected [6, 6], found [8, 6]");
    refused(
        a.gemm(1.0, &b.t(), &b, 0.0),
        "expected [6, 6], found [6, 8]",
    );
    refused(a.add_diag(&v), "expected [6], found [7]");
    refused(a.scale_columns(&v), "expected [8], found [7]");
    refused(a.symmetrize(), "[6, 8] is not square");
    refused(a.slice(s![..0, ..])?.max(), "shape [0, 8] has no max");
    pair.check();

    let free = GlobalArrayD::<f64>::zeros(world, &[0, 2][..])?;
    refused(free.get(s![..]), "the slice has 1 axes, not 2");
    refused(free.get(s![.., .., 0]), "the slice has 3 axes, not 2");
    refused(free.get_element(&[0][..]), "the index has 1 axes, not 2");
    refused(free.get(&[SliceInfoElem::NewAxis; 8][..]), "at most 7 axes");
    let stuck = SliceInfoElem::Slice {
        start: 0,
        end: None,
        step: 0,
    };
    refused(free.get(&[stuck; 2][..]), "the step on axis 0 is 0");
    refused(
        free.get_periodic(&[0, 0], &mut ones.into_dyn()),
        "axis 0 is empty",
    );
    refused(
        world.mutexes(2)?.lock(2),
        "mutex 2 does not exist: there are 2",
    );
    refused(world.broadcast(99, 0), "rank 99 does not exist");
    Ok(())
}

pub fn layouts(world: &Group, _: &mut Random) -> Result<()> {
    let of = |shape: &[usize]| Layout::new(shape);
    for (layout, phrase) in [
        (of(&[1; 8]), "at most 7 axes, not 8"),
        (
            of(&[1 << 31, 1 << 30]),
            "[2147483648, 1073741824] with 8-byte elements overflows",
        ),
        (of(&[0, usize::MAX]), "overflows"),
        (of(&[4]).ghosts(&[1 << 62][..]), "overflows"),
        (
            of(&[1 << 19, 1 << 19]),
            "out of memory on the host of rank 0",
        ),
        (
            of(&[4]).ghosts(&[1, 1][..]),
            "ghosts describes 2 axes, but the array has 1",
        ),
        (of(&[4]).block_cyclic(&[0][..]), "a block of [0] is empty"),
        (
            of(&[4]).cuts([[3, 2]]),
            "the cuts [3, 2] of axis 0 do not ascend within 0..=4",
        ),
        (of(&[4]).cuts([[5]]), "the cuts [5]"),
        (of(&[4]).cuts([[1; 9]]), "a grid of [10] needs 10 ranks"),
        (of(&[4]).grid(&[0][..]), "a grid of [0]"),
        (of(&[4]).on_ranks([0, 0]), "rank 0 twice"),
        (of(&[4]).on_ranks([99]), "rank 99"),
        (of(&[4]).on_ranks([]), "no rank"),
    ] {
        refused(GlobalArrayD::<f64>::zeros(world, layout), phrase);
    }
    // A valid layout must give the owners that it asks for.
    let last = world.size() - 1;
    let owners = |layout| -> Result<Vec<_>> {
        let parts = GlobalArrayD::<f64>::zeros(world, layout)?.owners();
        Ok(parts
            .into_iter()
            .map(|part| (part.rank, part.bounds[0].end))
            .collect())
    };
    assert_eq!(owners(of(&[9]).on_ranks([last]))?, [(last, 9)]);
    if last >= 2 {
        assert_eq!(owners(of(&[9]).cuts([[2, 2]]))?, [(0, 2), (2, 9)]);
        assert_eq!(owners(of(&[9]).chunks(&[4][..]))?, [(0, 5), (1, 9)]);
        let dealt = of(&[9]).block_cyclic(&[4][..]).on_ranks([2, 0]);
        assert_eq!(owners(dealt)?, [(2, 4), (0, 8), (2, 9)]);
    }
    Ok(())
}

pub fn disagreements(world: &Group, _: &mut Random) -> Result<()> {
    let last = world.size() - 1;
    let odd = world.rank() == world.size() - 1;
    if last == 0 {
        return Ok(());
    }
    let shapes = GlobalArray2::<f64>::zeros(world, (4, 5 + usize::from(odd)));
    refused(
        shapes.as_ref().map_err(Clone::clone),
        "rank 0 called for a new array of f64 ([4, 5]",
    );
    refused(
        shapes,
        &format!("rank {last} called for a new array of f64 ([4, 6]"),
    );
    let valid_on_some = Layout::new(4).on_ranks([if odd { 99 } else { 0 }]);
    refused(
        GlobalArray1::<f64>::zeros(world, valid_on_some),
        "ranks [99]",
    );
    match odd {
        true => refused(GlobalArray1::<i64>::zeros(world, 4), "of i64"),
        false => refused(GlobalArray1::<f64>::zeros(world, 4), "of i64"),
    }
    let mut a = GlobalArray1::<f64>::zeros(world, 9)?;
    let mut b = GlobalArray1::zeros(world, 9)?;
    let either = if odd { &mut a } else { &mut b };
    refused(either.local_mut(|_| unreachable!()), "the ranks disagree");
    refused(
        a.slice_mut(s![usize::from(odd)..])?.fill(1.0),
        "fill([8] from [1]",
    );
    refused(
        if odd {
            a.local(|_| ())
        } else {
            a.local_mut(|_| ())
        },
        "called local(array",
    );
    let alone = GlobalArray1::zeros(&world.split(world.rank())?, 9)?;
    refused(
        a.assign(if odd { &alone } else { &b }),
        "the ranks disagree",
    );
    refused(world.task_counter(usize::from(odd)), "task_counter(1)");
    assert_eq!(a.sum()? + b.sum()?, 0.0);
    Ok(())
}

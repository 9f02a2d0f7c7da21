//! Reductions, gathers and broadcasts, on groups that overlap and at sizes on both sides of each
//! change of algorithm.

use rma_engine::{Group, Rank, Runtime};

pub fn on_many_groups(runtime: &Runtime) {
    let all = runtime.world().ranks().to_vec();
    let reversed = all.iter().rev().copied().collect();
    let lists: [Vec<Rank>; 4] = [
        all.clone(),
        reversed,
        all[1..].to_vec(),
        all.iter().step_by(2).copied().collect(),
    ];
    for list in lists
        .into_iter()
        .filter(|list| list.contains(&runtime.rank()))
    {
        let group = runtime.group(list).unwrap();
        let large = if group == runtime.world() {
            140_001
        } else {
            4097
        };
        [0, 1, 7, 8, 128, 129, large]
            .into_iter()
            .for_each(|len| check(&group, len));
    }
}

fn check(group: &Group, len: usize) {
    let me = group.member();
    let size = group.size();
    let values = |member: usize| (0..len).map(move |index| (member * 1_000_003 + index) as u64);
    let mut sums: Vec<_> = values(me).collect();
    group.all_reduce(&mut sums, |a, b| a + b).unwrap();
    assert!(
        sums.into_iter()
            .eq((0..len).map(|index| (size * (size - 1) / 2 * 1_000_003 + size * index) as u64))
    );

    let root = len % size;
    let mut data: Vec<_> = values(me).collect();
    group.broadcast(root, &mut data).unwrap();
    assert!(data.iter().copied().eq(values(root)));

    let mine: Vec<_> = values(me).take(200).collect();
    assert!(
        group
            .all_gather(&mine)
            .unwrap()
            .into_iter()
            .eq((0..size).flat_map(|member| values(member).take(200)))
    );

    // Rounding depends on the order of a sum. Every member must use the same order, and so get the
    // same bits.
    let mut rounded = [0.1 * 7.3_f64.powi(me as i32 * 3)];
    group.all_reduce(&mut rounded, |a, b| a + b).unwrap();
    assert_eq!(group.all_gather(&rounded).unwrap(), vec![rounded[0]; size]);
}

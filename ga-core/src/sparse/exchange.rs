//! Every rank sends every rank some parcels, through global memory.

use crate::values::error::engine;
use crate::{GlobalArray1, Group, Layout, Result};
use bytemuck::Pod;
use ndarray::{ArrayView1, s};
use std::ops::Range;

/// What other ranks have sent to this one, in the order of the senders.
struct Received<V> {
    array: GlobalArray1<V>,
    /// How many items each rank has sent.
    counts: Vec<usize>,
}

impl<V: Pod> Received<V> {
    /// Sends the items of `parcels[rank]` to each rank, and frees each parcel once it has left. Collective.
    fn exchange(group: &Group, parcels: Vec<Vec<Vec<V>>>) -> Result<Self> {
        let (me, ranks) = (group.rank(), group.size());
        let totals: Vec<usize> = (parcels.iter())
            .map(|parcels| parcels.iter().map(Vec::len).sum())
            .collect();
        let all_totals = group.engine.all_gather(&totals).map_err(engine)?;
        let sent_to = |to: usize| all_totals[to..].iter().step_by(ranks).copied();
        let mut cuts = vec![0];
        (0..ranks).for_each(|to| cuts.push(cuts[to] + sent_to(to).sum::<usize>()));
        let layout = Layout::new(cuts[ranks]).cuts([&cuts[1..ranks]]);
        let mut array = GlobalArray1::<V>::zeros(group, layout)?;
        group.all_ok(
            parcels
                .into_iter()
                .enumerate()
                .try_for_each(|(to, parcels)| {
                    let mut next = cuts[to] + sent_to(to).take(me).sum::<usize>();
                    parcels.into_iter().try_for_each(|parcel| {
                        next += parcel.len();
                        array.put(s![next - parcel.len()..next], &ArrayView1::from(&parcel))
                    })
                }),
        )?;
        Ok(Received {
            array,
            counts: sent_to(me).collect(),
        })
    }

    fn items(&self) -> &[V] {
        let storage = &self.array.region.storage;
        match storage.distribution.own_cells() {
            0 => &[],
            // SAFETY: these are this rank's cells. The last reduction completed every write to them.
            cells => unsafe { std::slice::from_raw_parts(storage.own_start().cast(), cells) },
        }
    }
}

/// The parcels that have come to this rank.
pub(super) struct Inbox<V> {
    me: usize,
    /// Those that it sent to itself, which are not copied.
    own: Vec<Vec<V>>,
    received: Received<V>,
    /// For each sender, where each of its parcels lies among the received items.
    places: Vec<Vec<Range<usize>>>,
}

impl<V: Pod> Inbox<V> {
    /// Sends `parcels[rank]` to each rank. Collective.
    pub fn exchange(group: &Group, mut parcels: Vec<Vec<Vec<V>>>) -> Result<Self> {
        let me = group.rank();
        let own = std::mem::take(&mut parcels[me]);
        let lens = (parcels.iter()).map(|parcels| vec![parcels.iter().map(Vec::len).collect()]);
        let lens = Received::<usize>::exchange(group, lens.collect())?;
        let mut end = 0;
        let mut places = lens.items().iter().map(|len| {
            end += len;
            end - len..end
        });
        let places = (lens.counts.iter())
            .map(|&count| places.by_ref().take(count).collect())
            .collect();
        Ok(Inbox {
            me,
            own,
            received: Received::exchange(group, parcels)?,
            places,
        })
    }

    /// Parcel `number` of one sender.
    pub fn parcel(&self, sender: usize, number: usize) -> &[V] {
        match sender == self.me {
            true => &self.own[number],
            false => &self.received.items()[self.places[sender][number].clone()],
        }
    }

    /// Parcel `number` of each sender.
    pub fn parcels(&self, number: usize) -> impl Iterator<Item = &[V]> {
        (0..self.places.len()).map(move |sender| self.parcel(sender, number))
    }

    /// Frees what it can of the parcels of that `number`.
    pub fn release(&mut self, number: usize) {
        self.own[number] = Vec::new();
    }
}

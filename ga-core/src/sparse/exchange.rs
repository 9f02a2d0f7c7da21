//! An exchange between all ranks, through a global array.
//!
//! Each rank sends each rank a list of parcels. A parcel is a list of items of any length.

use super::cuts::cuts_of;
use crate::values::error::engine;
use crate::{GlobalArray1, Group, Layout, Result};
use bytemuck::Pod;
use ndarray::{ArrayView1, s};
use std::ops::Range;

/// The items that other ranks have sent to this rank, in the order of the senders.
struct Received<V> {
    /// Each rank's block holds the items that were sent to that rank.
    array: GlobalArray1<V>,
    /// How many items each rank has sent.
    counts: Vec<usize>,
}

impl<V: Pod> Received<V> {
    /// Sends the items of `parcels[rank]` to each rank, and frees each parcel once it has left. Collective.
    fn exchange(group: &Group, parcels: Vec<Vec<Vec<V>>>) -> Result<Self> {
        let me = group.rank();
        let ranks = group.size();
        let item_count = |parcels: &Vec<Vec<V>>| parcels.iter().map(Vec::len).sum();
        let own_counts: Vec<usize> = parcels.iter().map(item_count).collect();
        // This table has a row for each sender, and a column for each receiver.
        let all_counts = group.engine.all_gather(&own_counts).map_err(engine)?;
        let sent_to = |receiver: usize| all_counts[receiver..].iter().step_by(ranks).copied();
        let cuts = cuts_of((0..ranks).map(|receiver| sent_to(receiver).sum()));
        let layout = Layout::new(cuts[ranks]).cuts([&cuts[1..ranks]]);
        let mut array = GlobalArray1::<V>::zeros(group, layout)?;

        let send_all = || {
            for (receiver, its_parcels) in parcels.into_iter().enumerate() {
                let from_earlier_ranks: usize = sent_to(receiver).take(me).sum();
                let mut start = cuts[receiver] + from_earlier_ranks;
                for parcel in its_parcels {
                    let end = start + parcel.len();
                    array.put(s![start..end], &ArrayView1::from(&parcel))?;
                    start = end;
                }
            }
            Ok(())
        };
        group.all_ok(send_all())?;
        Ok(Received {
            array,
            counts: sent_to(me).collect(),
        })
    }

    fn items(&self) -> &[V] {
        let storage = &self.array.region.storage;
        match storage.distribution.own_cells() {
            0 => &[],
            // SAFETY: these are this rank's cells. Every write to them was completed by the reduction
            // in `all_ok`, at the end of `exchange`.
            cells => unsafe { std::slice::from_raw_parts(storage.own_start().cast(), cells) },
        }
    }
}

/// The parcels that have come to this rank.
pub(super) struct Inbox<V> {
    me: usize,
    /// The parcels that this rank sent to itself. They are moved here, and not copied.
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
        // The items of all parcels arrive end to end, with no boundaries. So a first exchange tells each
        // rank the lengths of its parcels. Those lengths travel as a single parcel.
        let mut sent_lens = Vec::new();
        for for_one_rank in &parcels {
            sent_lens.push(vec![for_one_rank.iter().map(Vec::len).collect()]);
        }
        let received_lens = Received::<usize>::exchange(group, sent_lens)?;
        let mut lens = received_lens.items().iter();
        let mut places = Vec::new();
        let mut start = 0;
        for &parcel_count in &received_lens.counts {
            let mut of_sender = Vec::with_capacity(parcel_count);
            for len in lens.by_ref().take(parcel_count) {
                of_sender.push(start..start + len);
                start += len;
            }
            places.push(of_sender);
        }
        Ok(Inbox {
            me,
            own,
            received: Received::exchange(group, parcels)?,
            places,
        })
    }

    /// Parcel `number` of one sender.
    pub fn parcel(&self, sender: usize, number: usize) -> &[V] {
        if sender == self.me {
            return &self.own[number];
        }
        let place = self.places[sender][number].clone();
        &self.received.items()[place]
    }

    /// Parcel `number` of each sender.
    pub fn parcels(&self, number: usize) -> impl Iterator<Item = &[V]> {
        (0..self.places.len()).map(move |sender| self.parcel(sender, number))
    }

    /// Frees this rank's own parcel `number`. Other ranks' parcels last as long as the inbox.
    pub fn release(&mut self, number: usize) {
        self.own[number] = Vec::new();
    }
}

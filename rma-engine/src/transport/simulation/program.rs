//! One rank's random operations, and the sequential model that they must agree with.
//!
//! Every rank's memory starts with a counter and a sum, which all ranks update. After those two words,
//! each origin has an *area* that only that origin uses. The first word of an area is its flag.

use super::cluster::Cluster;
use super::origin::Rows;
use crate::{Op, Rank, Scale};
use std::collections::BTreeMap;

pub const COUNTER_WORD: usize = 0;
pub const SUM_WORD: usize = 1;
pub const SHARED_WORDS: usize = 2;

/// A row of this many words has 4 KiB, and so may take the direct path.
const LONG_ROW: usize = 512;

/// The scale of the accumulates into an area.
const SCALE: i64 = 3;

/// What all ranks have done to the words that they share, by target.
#[derive(Default)]
pub struct Shared {
    /// The old values that fetch-and-adds of 1 to the counter have returned.
    pub tickets: BTreeMap<Rank, Vec<i64>>,
    pub sums: BTreeMap<Rank, i64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    PutThenFlag,
    Put,
    Accumulate,
    Get,
    TakeTicket,
    AddToSum,
    FenceTarget,
    FenceAll,
}

/// A kind is drawn from this list, so its repeats are its weight.
#[rustfmt::skip]
const KINDS: [Kind; 16] = {
    use Kind::*;
    [
        PutThenFlag, PutThenFlag, Put, Put, Put, Accumulate, Accumulate, Accumulate,
        Get, Get, Get, TakeTicket, TakeTicket, AddToSum, FenceTarget, FenceAll,
    ]
};

/// The words of an area that a transfer reaches.
struct Cells {
    /// Where the first row starts in the area.
    first: usize,
    rows: Rows,
    row_count: usize,
    /// The words from `first` on that the rows stay within.
    span: usize,
}

impl Cells {
    fn random(cluster: &Cluster, area_words: usize, is_strided: bool) -> Cells {
        // Transfers are as small as flags, small enough for batches, too large for them, or of any size.
        let limits = [2, 8, 8, 1100, area_words];
        let longest_span = limits[cluster.below(limits.len())].min(area_words - 1);
        let span = 1 + cluster.below(longest_span);
        let step = 1 + cluster.below(4);
        let rows;
        let row_count;
        if !is_strided {
            rows = Rows::dense(span);
            row_count = 1;
        } else if span >= 4 * LONG_ROW {
            rows = Rows {
                len: LONG_ROW,
                stride: LONG_ROW + step,
            };
            row_count = span / rows.stride;
        } else {
            rows = Rows {
                len: 1,
                stride: step,
            };
            row_count = span.div_ceil(step);
        }
        // Transfers start within a few words after the flag, so that they overlap each other.
        let first = 1 + cluster.below((area_words - span).min(4));
        Cells {
            first,
            rows,
            row_count,
            span,
        }
    }

    /// The index in the area of each word, in the order of the local buffer.
    fn indices(&self) -> Vec<usize> {
        let mut indices = Vec::new();
        for row in 0..self.row_count {
            let start = self.first + row * self.rows.stride;
            indices.extend(start..start + self.rows.len);
        }
        indices
    }
}

/// What must hold once the operation in flight is locally complete.
enum Expect {
    Nothing,
    /// The buffer holds these words.
    Data(Vec<i64>),
    /// The buffer starts with a ticket from this target.
    Ticket(Rank),
    /// The writes to this target, or to all, have landed.
    Landed(Option<Rank>),
}

/// A flag that is on its way.
struct Signal {
    target: Rank,
    flag: i64,
    /// The words that must follow the flag by the time that it lands.
    data: Vec<i64>,
}

pub struct Program {
    me: usize,
    area_words: usize,
    targets: Vec<Rank>,
    operations_left: usize,
    /// What this rank's area at each target must hold once its operations have landed.
    model: BTreeMap<Rank, Vec<i64>>,
    /// The local side of the operation in flight.
    buffer: Vec<i64>,
    expect: Expect,
    signal: Option<Signal>,
}

impl Program {
    pub fn new(me: usize, area_words: usize, targets: Vec<Rank>, operations: usize) -> Program {
        let model = targets
            .iter()
            .map(|&target| (target, vec![0; area_words]))
            .collect();
        Program {
            me,
            area_words,
            targets,
            operations_left: operations,
            model,
            buffer: Vec::new(),
            expect: Expect::Nothing,
            signal: None,
        }
    }

    /// The word at which this rank's area starts, in every rank's memory.
    fn area_start(&self) -> usize {
        SHARED_WORDS + self.me * self.area_words
    }

    /// Checks that this rank's area at `target`, or at all targets, holds what the model does.
    pub fn check_memory(
        &self,
        cluster: &Cluster,
        target: Option<Rank>,
    ) -> Result<(), &'static str> {
        for (&rank, expected) in &self.model {
            if target.is_none_or(|target| target == rank)
                && cluster.words(rank, self.area_start(), self.area_words) != *expected
            {
                return Err("memory differs from the model");
            }
        }
        Ok(())
    }

    /// Waits a little, or starts the next operation. Returns whether the program has ended.
    pub fn step(
        &mut self,
        cluster: &mut Cluster,
        shared: &mut Shared,
    ) -> Result<bool, &'static str> {
        if let Some(signal) = &self.signal {
            let seen = cluster.words(signal.target, self.area_start(), 1 + signal.data.len());
            if seen[0] == signal.flag && seen[1..] != signal.data {
                return Err("a flag passed its data");
            }
        }
        if !cluster.origins[self.me].advance() {
            return Ok(false);
        }
        self.signal = None;
        match std::mem::replace(&mut self.expect, Expect::Nothing) {
            Expect::Data(data) if data != self.buffer => {
                return Err("a get differs from the model");
            }
            Expect::Ticket(target) => {
                let tickets = shared.tickets.entry(target).or_default();
                tickets.push(self.buffer[0]);
            }
            Expect::Landed(target) => self.check_memory(cluster, target)?,
            Expect::Data(_) | Expect::Nothing => {}
        }
        // A buffer is free once its operation is locally complete. Spoiling it shows up any later use.
        self.buffer.fill(-1);
        if self.operations_left == 0 {
            return Ok(true);
        }
        self.operations_left -= 1;
        self.begin(cluster, shared);
        Ok(false)
    }

    /// Queues a random operation, and applies it to the model.
    fn begin(&mut self, cluster: &mut Cluster, shared: &mut Shared) {
        let target = self.targets[cluster.below(self.targets.len())];
        let draw = cluster.below(KINDS.len());
        // Every third entry of the list is strided, which includes one entry of each kind of transfer.
        let cells = Cells::random(cluster, self.area_words, draw % 3 == 1);
        let indices = cells.indices();
        let area_start = self.area_start();
        let first = area_start + cells.first;

        // The buffer holds consecutive values: one for each cell, and a spare word for a flag.
        let first_value = cluster.below(1 << 30) as i64;
        self.buffer.clear();
        self.buffer.extend((first_value..).take(indices.len() + 1));
        let (spare, data) = self.buffer.split_last_mut().unwrap();

        let origin = &mut cluster.origins[self.me];
        let model = self.model.get_mut(&target).unwrap();
        let kind = KINDS[draw];
        match kind {
            Kind::Put | Kind::PutThenFlag => {
                for (&index, &word) in indices.iter().zip(&*data) {
                    model[index] = word;
                }
                origin.transfer(Op::Put, data, target, first, cells.rows);
                if kind == Kind::PutThenFlag {
                    model[0] = *spare;
                    self.signal = Some(Signal {
                        target,
                        flag: *spare,
                        data: model[1..=cells.span].into(),
                    });
                    let flag = std::slice::from_mut(spare);
                    origin.transfer(Op::Put, flag, target, area_start, Rows::dense(1));
                }
            }
            Kind::Accumulate => {
                for (&index, &word) in indices.iter().zip(&*data) {
                    model[index] += SCALE * word;
                }
                let op = Op::Accumulate(Scale::I64(SCALE));
                origin.transfer(op, data, target, first, cells.rows);
            }
            Kind::Get => {
                origin.transfer(Op::Get, data, target, first, cells.rows);
                let mut expected: Vec<_> = indices.iter().map(|&index| model[index]).collect();
                // The get must not write past its cells.
                expected.push(*spare);
                self.expect = Expect::Data(expected);
            }
            Kind::TakeTicket => {
                origin.fetch_add(&mut data[..1], target, COUNTER_WORD, 1);
                self.expect = Expect::Ticket(target);
            }
            Kind::AddToSum => {
                *shared.sums.entry(target).or_default() += first_value;
                let op = Op::Accumulate(Scale::I64(1));
                origin.transfer(op, &mut data[..1], target, SUM_WORD, Rows::dense(1));
            }
            Kind::FenceTarget => {
                origin.fence(Some(target));
                self.expect = Expect::Landed(Some(target));
            }
            Kind::FenceAll => {
                origin.fence(None);
                self.expect = Expect::Landed(None);
            }
        }
    }
}

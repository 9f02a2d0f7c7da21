//! One rank's random operations, and the sequential model that they must agree with.
//!
//! In every rank's memory, word 0 is a counter and word 1 a sum, which all ranks update. After those,
//! each origin has a region of its own, whose first word is its flag.

use super::cluster::Cluster;
use crate::{Op, Rank, Scale};
use std::collections::BTreeMap;

/// What all ranks have done to the words that they share, by target.
#[derive(Default)]
pub struct Shared {
    pub tickets: BTreeMap<Rank, Vec<i64>>,
    pub sums: BTreeMap<Rank, i64>,
}

/// What must hold once the operation in flight is locally complete.
enum Expect {
    Nothing,
    Data(Vec<i64>),
    Ticket(Rank),
    Landed(Option<Rank>),
}

pub struct Program {
    me: usize,
    /// The words in a region, and the ranks that it uses.
    region: usize,
    targets: Vec<Rank>,
    pub left: usize,
    model: BTreeMap<Rank, Vec<i64>>,
    buffer: Vec<i64>,
    expect: Expect,
    /// A target whose flag is about to take a value, and the words that must be there by then.
    signalled: Option<(Rank, i64, Vec<i64>)>,
}

impl Program {
    pub fn new(me: usize, region: usize, targets: Vec<Rank>, left: usize) -> Program {
        let model = targets
            .iter()
            .map(|&target| (target, vec![0; region]))
            .collect();
        let (buffer, expect, signalled) = (Vec::new(), Expect::Nothing, None);
        Program {
            me,
            region,
            targets,
            left,
            model,
            buffer,
            expect,
            signalled,
        }
    }

    fn start(&self) -> usize {
        2 + self.me * self.region
    }

    /// Whether the rank's regions at `target`, or at all, hold what the model does.
    pub fn check_memory(
        &self,
        cluster: &Cluster,
        target: Option<Rank>,
    ) -> Result<(), &'static str> {
        let mut regions = self
            .model
            .iter()
            .filter(|(rank, _)| target.is_none_or(|target| target == **rank));
        let right =
            regions.all(|(&rank, words)| cluster.words(rank, self.start(), self.region) == *words);
        right.then_some(()).ok_or("memory differs from the model")
    }

    /// Waits a little, or starts the next operation. Returns whether the program has ended.
    pub fn step(
        &mut self,
        cluster: &mut Cluster,
        shared: &mut Shared,
    ) -> Result<bool, &'static str> {
        if let Some((target, flag, data)) = &self.signalled {
            let seen = cluster.words(*target, self.start(), 1 + data.len());
            if seen[0] == *flag && seen[1..] != *data {
                return Err("a flag passed its data");
            }
        }
        if !cluster.origins[self.me].advance() {
            return Ok(false);
        }
        self.signalled = None;
        match std::mem::replace(&mut self.expect, Expect::Nothing) {
            Expect::Data(data) if data != self.buffer => {
                return Err("a get differs from the model");
            }
            Expect::Ticket(target) => shared
                .tickets
                .entry(target)
                .or_default()
                .push(self.buffer[0]),
            Expect::Landed(target) => self.check_memory(cluster, target)?,
            _ => {}
        }
        // A buffer is free once its operation is locally complete.
        self.buffer.fill(-1);
        let Some(left) = self.left.checked_sub(1) else {
            return Ok(true);
        };
        self.left = left;
        self.begin(cluster, shared);
        Ok(false)
    }

    fn begin(&mut self, cluster: &mut Cluster, shared: &mut Shared) {
        let (target, kind, start) = (
            self.targets[cluster.below(self.targets.len())],
            cluster.below(16),
            self.start(),
        );
        let most = [2, 8, 8, 1100, self.region][cluster.below(5)].min(self.region - 1);
        let (span, stride) = (1 + cluster.below(most), 1 + cluster.below(4));
        // Rows of 4 KiB may take the direct path.
        let [rows, row, stride] = match kind % 3 {
            1 if span >= 2048 => [span / (512 + stride), 512, 512 + stride],
            1 => [span.div_ceil(stride), 1, stride],
            _ => [1, span, span],
        };
        let first = 1 + cluster.below((self.region - span).min(4));
        let cells: Vec<_> = (0..rows * row)
            .map(|at| first + at / row * stride + at % row)
            .collect();
        let value = cluster.below(1 << 30) as i64;
        self.buffer.clear();
        self.buffer.extend((value..).take(cells.len() + 1));
        let (origin, model) = (
            &mut cluster.origins[self.me],
            self.model.get_mut(&target).unwrap(),
        );
        let (last, data) = self.buffer.split_last_mut().unwrap();
        match kind {
            0..=7 => {
                let op = if kind < 5 {
                    Op::Put
                } else {
                    Op::Accumulate(Scale::I64(3))
                };
                for (&cell, &word) in cells.iter().zip(&*data) {
                    model[cell] = if op == Op::Put {
                        word
                    } else {
                        model[cell] + 3 * word
                    };
                }
                origin.transfer(op, data, target, start + first, [row, stride]);
                if kind < 2 {
                    model[0] = *last;
                    self.signalled = Some((target, *last, model[1..=span].into()));
                    origin.transfer(Op::Put, std::slice::from_mut(last), target, start, [1, 1]);
                }
            }
            8..=10 => {
                origin.transfer(Op::Get, data, target, start + first, [row, stride]);
                self.expect = Expect::Data(
                    cells
                        .iter()
                        .map(|&cell| model[cell])
                        .chain([*last])
                        .collect(),
                );
            }
            11 | 12 => {
                origin.fetch_add(&mut data[..1], target, 0, 1);
                self.expect = Expect::Ticket(target);
            }
            13 => {
                *shared.sums.entry(target).or_default() += value;
                origin.transfer(
                    Op::Accumulate(Scale::I64(1)),
                    &mut data[..1],
                    target,
                    1,
                    [1, 1],
                );
            }
            _ => {
                let target = (kind == 14).then_some(target);
                origin.fence(target);
                self.expect = Expect::Landed(target);
            }
        }
    }
}

//! The blocks of other ranks that this rank's products need, and how long each is kept.

use super::schedule::Job;
use crate::BlockTensor;
use ga_core::Float;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;

/// A batch ends once it needs this many bytes of other ranks' blocks.
const BATCH_BYTES: usize = 8 << 20;
/// The most bytes that are kept for later batches, beside those of the current and the next batch.
const KEPT_BYTES: usize = 32 << 20;

/// A stored block of one of the factors. A tensor that is both factors counts as the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct BlockId {
    pub factor: usize,
    pub stored: usize,
}

/// The blocks that a job multiplies, in the order of the factors.
pub(super) fn blocks_of<T>(
    job: &Job,
    factors: &[&BlockTensor<T>],
) -> impl Iterator<Item = BlockId> {
    let first = BlockId {
        factor: 0,
        stored: job.first.stored,
    };
    let second = job.second.map(|second| BlockId {
        factor: usize::from(factors[1].id != factors[0].id),
        stored: second.stored,
    });
    [first].into_iter().chain(second)
}

/// Jobs whose blocks are fetched together.
pub(super) struct Batch {
    pub jobs: Range<usize>,
    /// The blocks that other ranks own.
    pub remote: BTreeSet<BlockId>,
}

/// Cuts `jobs` into batches. The first batch needs no remote block, and may be empty.
pub(super) fn batches<T: Float>(jobs: &[Job], factors: &[&BlockTensor<T>]) -> Vec<Batch> {
    let empty_from = |first| Batch {
        jobs: first..first,
        remote: BTreeSet::new(),
    };
    let mut batches = Vec::new();
    let mut batch = empty_from(0);
    let mut bytes = 0;
    for (number, job) in jobs.iter().enumerate() {
        let is_remote = |block: &BlockId| !factors[block.factor].owned.contains(&block.stored);
        let remote = || blocks_of(job, factors).filter(is_remote);
        let needs_more = remote().any(|block| !batch.remote.contains(&block));
        if needs_more && (batches.is_empty() || bytes >= BATCH_BYTES) {
            batches.push(std::mem::replace(&mut batch, empty_from(number)));
            bytes = 0;
        }
        for block in remote() {
            if batch.remote.insert(block) {
                bytes += factors[block.factor].structure.cells(block.stored).len() * size_of::<T>();
            }
        }
        batch.jobs.end += 1;
    }
    batches.push(batch);
    batches
}

/// A copy of a block, or room for one.
pub(super) struct Fetched<T> {
    pub block: BlockId,
    pub cells: Vec<T>,
}

/// Ordered by the batch first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NextUse {
    batch: usize,
    block: BlockId,
}

/// Copies of remote blocks. Each copy stays until its last use. If the copies take too much memory,
/// the copies whose next use is furthest away are dropped first.
pub(super) struct Cache<T> {
    copies: HashMap<BlockId, Vec<T>>,
    bytes: usize,
    /// For each block, the unfinished batches that need it.
    uses: HashMap<BlockId, VecDeque<usize>>,
    /// The copies that the next batch does not need, by the batch that needs them first.
    waiting: BTreeSet<NextUse>,
    /// The memory of dropped copies, which is cheaper than new memory.
    spare: Vec<Vec<T>>,
}

impl<T: Float> Cache<T> {
    pub fn new(batches: &[Batch]) -> Self {
        let mut uses = HashMap::<_, VecDeque<_>>::new();
        for (number, batch) in batches.iter().enumerate() {
            for &block in &batch.remote {
                uses.entry(block).or_default().push_back(number);
            }
        }
        Cache {
            copies: HashMap::new(),
            bytes: 0,
            uses,
            waiting: BTreeSet::new(),
            spare: Vec::new(),
        }
    }

    pub fn get(&self, block: BlockId) -> &[T] {
        &self.copies[&block]
    }

    /// Room for each block of batch number `number` that has no copy yet.
    pub fn prepare(
        &mut self,
        number: usize,
        batch: &Batch,
        factors: &[&BlockTensor<T>],
    ) -> Vec<Fetched<T>> {
        let mut missing = Vec::new();
        for &block in &batch.remote {
            self.waiting.remove(&NextUse {
                batch: number,
                block,
            });
            if !self.copies.contains_key(&block) {
                let mut cells = self.spare.pop().unwrap_or_default();
                cells.resize(
                    factors[block.factor].structure.cells(block.stored).len(),
                    T::zero(),
                );
                missing.push(Fetched { block, cells });
            }
        }
        self.spare.clear();
        missing
    }

    pub fn insert(&mut self, fetched: Fetched<T>) {
        self.bytes += fetched.cells.capacity() * size_of::<T>();
        self.copies.insert(fetched.block, fetched.cells);
    }

    /// Drops what is no longer worth keeping, once batch number `number` is finished.
    pub fn finish(&mut self, number: usize, batch: &Batch) {
        for &block in &batch.remote {
            let uses = self.uses.get_mut(&block).expect("the batch uses the block");
            uses.pop_front();
            match uses.front() {
                None => self.remove(block),
                Some(&next) if next > number + 1 => {
                    self.waiting.insert(NextUse { batch: next, block });
                }
                // The next batch needs the copy, so the copy must stay.
                Some(_) => (),
            }
        }
        while self.bytes > KEPT_BYTES
            && let Some(needed_last) = self.waiting.pop_last()
        {
            self.remove(needed_last.block);
        }
    }

    fn remove(&mut self, block: BlockId) {
        let cells = self.copies.remove(&block).expect("the block has a copy");
        self.bytes -= cells.capacity() * size_of::<T>();
        self.spare.push(cells);
    }
}

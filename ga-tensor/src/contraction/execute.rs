//! Computes this rank's products, while the blocks for its next products arrive.

use super::fetch::{BlockId, Cache, batches, blocks_of};
use super::schedule::Job;
use crate::BlockTensor;
use crate::views::{block_view, block_view_mut, mean_of_images, permuted};
use ga_core::prelude::*;
use ga_core::{Equation, Float, Result};

/// Adds `alpha` times the jobs of all ranks to `result`. Collective.
pub(super) fn run<T: Float>(
    step: &Equation,
    alpha: T,
    factors: &[&BlockTensor<T>],
    result: &mut BlockTensor<T>,
    jobs: &[Job],
) -> Result<()> {
    let mut worker = Worker {
        step,
        alpha,
        factors,
        result,
        sum: Vec::new(),
        mean: Vec::new(),
    };
    let outcome = factors[0].with_own_cells(|first| match factors.get(1) {
        Some(second) => second.with_own_cells(|second| worker.work(jobs, &[first, second])),
        None => Ok(worker.work(jobs, &[first])),
    })??;
    factors[0].group().all_ok(outcome)
}

struct Worker<'a, T> {
    step: &'a Equation,
    alpha: T,
    factors: &'a [&'a BlockTensor<T>],
    result: &'a mut BlockTensor<T>,
    /// This rank's products so far for one block of the result.
    sum: Vec<T>,
    /// Room for the symmetric part of `sum`.
    mean: Vec<T>,
}

impl<T: Float> Worker<'_, T> {
    /// `own_cells` has the elements that this rank owns of each factor.
    fn work(&mut self, jobs: &[Job], own_cells: &[&[T]]) -> Result<()> {
        let factors = self.factors;
        let batches = batches(jobs, factors);
        let mut cache = Cache::new(&batches);
        for (number, batch) in batches.iter().enumerate() {
            let mut arriving = match batches.get(number + 1) {
                Some(next) => cache.prepare(number + 1, next, factors),
                None => Vec::new(),
            };
            let cells_of = |block: BlockId| {
                let factor = factors[block.factor];
                if factor.owned.contains(&block.stored) {
                    &own_cells[block.factor][factor.own_cells(block.stored)]
                } else {
                    cache.get(block)
                }
            };
            factors[0].group().scope(|scope| {
                let mut requests = Vec::new();
                for fetched in &mut arriving {
                    let factor = factors[fetched.block.factor];
                    let cells = factor.structure.cells(fetched.block.stored);
                    requests.push(scope.get_into(
                        &factor.cells,
                        s![cells],
                        aview_mut1(&mut fetched.cells),
                    )?);
                }
                for job in batch.jobs.clone() {
                    self.compute(jobs, job, cells_of)?;
                }
                for request in requests {
                    request.wait()?;
                }
                Ok(())
            })?;
            for fetched in arriving {
                cache.insert(fetched);
            }
            cache.finish(number, batch);
        }
        Ok(())
    }

    /// Adds job number `number` to the sum. After a block's last job, this adds the sum to the result.
    fn compute<'c>(
        &mut self,
        jobs: &[Job],
        number: usize,
        cells_of: impl Fn(BlockId) -> &'c [T],
    ) -> Result<()> {
        let job = &jobs[number];
        let target = job.result.stored;
        let has_same_target =
            |other: Option<&Job>| other.is_some_and(|other| other.result.stored == target);
        let continues_sum = has_same_target(jobs[..number].last());
        let structure = &self.result.structure;
        let len = structure.cells(target).len();
        if self.sum.len() < len {
            self.sum = vec![T::zero(); len];
        }
        let mut views = Vec::new();
        let uses = [job.first].into_iter().chain(job.second);
        for (block, block_use) in blocks_of(job, self.factors).zip(uses) {
            let factor = self.factors[block.factor];
            let stored = block_view(&factor.structure, block.stored, cells_of(block));
            views.push(permuted(stored, &block_use.permutation));
        }
        let stored_sum = block_view_mut(structure, target, &mut self.sum[..len]);
        let mut sum = permuted(stored_sum, &job.result.permutation);
        let beta = if continues_sum { T::one() } else { T::zero() };
        self.step
            .apply(T::from_real(job.weight), views, beta, &mut sum)?;
        if has_same_target(jobs.get(number + 1)) {
            return Ok(());
        }
        self.add_sum_to_result(target)
    }

    /// Accumulates the finished sum into the result's stored block number `target`.
    fn add_sum_to_result(&mut self, target: usize) -> Result<()> {
        let structure = &self.result.structure;
        let mut finished = &self.sum[..structure.cells(target).len()];
        // The identity maps every block to itself. If other permutations do too, the block has a symmetry
        // of its own, which the sum must get.
        let fixing = structure.symmetry().fixing(structure.keys()[target]);
        if fixing.count() > 1 {
            let sum = block_view(structure, target, finished);
            mean_of_images(structure, target, sum, &mut self.mean)?;
            finished = &self.mean;
        }
        self.result.accumulate_stored(target, self.alpha, finished)
    }
}

//! The command line, timing and output of `c/timing.h`.

use ga_core::{Group, Result};
use std::ffi::CString;
use std::time::Instant;

pub struct Timing {
    /// About how long to spend on each row.
    milliseconds: f64,
    /// Shell patterns that select rows. With no pattern, all rows are selected.
    patterns: Vec<String>,
}

pub struct Measurement {
    /// The median time of one call, on the slower rank.
    pub seconds_per_call: f64,
    /// The number of calls made, with those that only warmed up or sized the batches.
    pub calls: u64,
}

impl Timing {
    pub fn from_arguments() -> Timing {
        let mut arguments = std::env::args().skip(1);
        let milliseconds = arguments.next().and_then(|text| text.parse().ok());
        Timing {
            milliseconds: milliseconds.expect("usage: ga-core-rows MILLISECONDS [PATTERN...]"),
            patterns: arguments.collect(),
        }
    }

    /// Whether the patterns select `row`.
    pub fn wants(&self, row: &str) -> bool {
        let text = |text: &str| CString::new(text).expect("arguments hold no NUL");
        // SAFETY: both are C strings.
        let matches =
            |pattern| unsafe { libc::fnmatch(text(pattern).as_ptr(), text(row).as_ptr(), 0) };
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches(pattern) == 0)
    }

    /// Whether the command line gives the name of `row` in full.
    pub fn names(&self, row: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern == row)
    }

    /// Times `once` in three batches of equally many calls. Collective.
    pub fn measure(
        &self,
        world: &Group,
        mut once: impl FnMut() -> Result<()>,
    ) -> Result<Measurement> {
        /// A batch is long enough if it takes this share of the intended time.
        const LONG_ENOUGH: f64 = 0.7;
        /// A batch that was too short grows by at most this factor.
        const MOST_GROWTH: f64 = 20.0;
        // A batch is meant to take a fifth of the row's time.
        let intended_seconds = self.milliseconds * 1e-3 / 5.0;
        let mut calls = 0;
        let mut time_batch = |count: u64| {
            world.sync()?;
            let start = Instant::now();
            for _ in 0..count {
                once()?;
            }
            let seconds = start.elapsed().as_secs_f64();
            world.sync()?;
            calls += count;
            world.all_reduce(seconds, f64::max)
        };
        // The first call only warms up.
        time_batch(1)?;
        let mut count = 1;
        let mut seconds = Vec::new();
        // One slow batch may be an interruption, so it takes two in a row to settle the count.
        while seconds.len() < 2 {
            let taken = time_batch(count)?;
            if taken >= intended_seconds * LONG_ENOUGH {
                seconds.push(taken);
            } else {
                seconds.clear();
                let growth = (intended_seconds / taken).min(MOST_GROWTH);
                count = 1 + (count as f64 * growth) as u64;
            }
        }
        seconds.push(time_batch(count)?);
        seconds.sort_by(f64::total_cmp);
        let median = seconds[1];
        Ok(Measurement {
            seconds_per_call: median / count as f64,
            calls,
        })
    }
}

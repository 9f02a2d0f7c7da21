//! The command line, timing and output of `c/timing.h`.

use ga_core::{Group, Result};
use std::ffi::CString;
use std::time::Instant;

pub struct Timing {
    milliseconds: f64,
    patterns: Vec<String>,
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

    pub fn wants(&self, row: &str) -> bool {
        let text = |text: &str| CString::new(text).expect("arguments hold no NUL");
        // SAFETY: both are C strings.
        let matches =
            |pattern| unsafe { libc::fnmatch(text(pattern).as_ptr(), text(row).as_ptr(), 0) };
        self.patterns.is_empty() || self.patterns.iter().any(|pattern| matches(pattern) == 0)
    }

    pub fn names(&self, row: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern == row)
    }

    /// The slower rank's median seconds for one call of `once`, and the number of calls made.
    pub fn measure(
        &self,
        world: &Group,
        mut once: impl FnMut() -> Result<()>,
    ) -> Result<(f64, u64)> {
        let (share, mut total) = (self.milliseconds * 1e-3 / 5.0, 0);
        let mut batch = |count: u64| {
            world.sync()?;
            let start = Instant::now();
            (0..count).try_for_each(|_| once())?;
            let seconds = start.elapsed().as_secs_f64();
            world.sync()?;
            total += count;
            world.all_reduce(seconds, f64::max)
        };
        batch(1)?;
        let (mut count, mut seconds) = (1, Vec::new());
        // One slow batch may be an interruption, so it takes two in a row to settle the count.
        while seconds.len() < 2 {
            let taken = batch(count)?;
            if taken >= share * 0.7 {
                seconds.push(taken);
            } else {
                seconds.clear();
                count = 1 + (count as f64 * (share / taken).min(20.0)) as u64;
            }
        }
        seconds.push(batch(count)?);
        seconds.sort_by(f64::total_cmp);
        Ok((seconds[1] / count as f64, total))
    }
}

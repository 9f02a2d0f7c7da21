//! The environment variables that matter to a job.

#![forbid(unsafe_code)]

use rma_engine::settings;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Each BLAS reads its own variable first, and otherwise OpenMP's.
const BLAS: [&str; 3] = [
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
];
const OPENMP: &str = "OMP_NUM_THREADS";

pub fn help() -> String {
    let line = |setting: &rma_engine::Setting| {
        format!(
            "\n  {}={}\n      {}",
            setting.name, setting.values, setting.help
        )
    };
    let settings: String = settings().iter().map(line).collect();
    format!("Example:\n  mpirun -n 4 ga-rs doctor\n\nSettings:{settings}")
}

/// The setting of which `name` may be a misspelling.
pub fn similar_setting(name: &str) -> Option<&'static str> {
    /// A typo is a letter that is added, lost or changed, or a swap of two neighbouring letters.
    const MOST_TYPOS: usize = 2;
    let name = name.to_uppercase();
    let distance = |setting: &&str| strsim::osa_distance(setting, &name);
    let nearest = settings()
        .iter()
        .map(|setting| setting.name)
        .min_by_key(distance);
    nearest.filter(|setting| distance(setting) <= MOST_TYPOS)
}

pub fn is_setting(name: &str) -> bool {
    settings().iter().any(|setting| setting.name == name)
}

/// The environment variables that are settings of ga-rs, or look like misspelt settings.
pub fn ours() -> BTreeMap<String, String> {
    let all = std::env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let is_ours = |name: &str| {
        let upper = name.to_uppercase();
        upper.starts_with("GA_RS_") || upper.starts_with("GARS_") || similar_setting(name).is_some()
    };
    all.filter(|(name, _)| is_ours(name)).collect()
}

/// The number of threads that an environment variable asks of BLAS. Values compare by `threads` first.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BlasThreads {
    pub threads: usize,
    pub variable: String,
}

fn threads_asked_by(variable: &str) -> Option<BlasThreads> {
    let value = std::env::var(variable).ok()?;
    // OpenMP allows a list, with a number for each level of nesting.
    let outermost = value.split(',').next()?;
    let threads = outermost.trim().parse().ok()?;
    if threads == 0 {
        return None;
    }
    Some(BlasThreads {
        threads,
        variable: variable.to_owned(),
    })
}

/// The largest request among the BLAS libraries' own variables, or else the request of OpenMP's variable.
pub fn blas_threads() -> Option<BlasThreads> {
    let largest = BLAS.into_iter().filter_map(threads_asked_by).max();
    largest.or_else(|| threads_asked_by(OPENMP))
}

//! The environment variables that matter to a job.

#![forbid(unsafe_code)]

use rma_engine::settings;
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

/// The setting that `name` is within two slips of.
pub fn meant(name: &str) -> Option<&'static str> {
    let name = name.to_uppercase();
    let distance = |setting: &&str| strsim::osa_distance(setting, &name);
    let nearest = settings()
        .iter()
        .map(|setting| setting.name)
        .min_by_key(distance);
    nearest.filter(|setting| distance(setting) <= 2)
}

pub fn is_setting(name: &str) -> bool {
    settings().iter().any(|setting| setting.name == name)
}

/// The settings, and the variables that look as if they were meant to be.
pub fn ours() -> BTreeMap<String, String> {
    let all = std::env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
    let is_ours = |name: &str| {
        let upper = name.to_uppercase();
        upper.starts_with("GA_RS_") || upper.starts_with("GARS_") || meant(name).is_some()
    };
    all.filter(|(name, _)| is_ours(name)).collect()
}

/// The most threads that a variable asks of BLAS, and that variable.
pub fn blas_threads() -> Option<(usize, String)> {
    let asked = |name: &str| {
        let threads = std::env::var(name)
            .ok()?
            .split(',')
            .next()?
            .trim()
            .parse()
            .ok()?;
        (threads > 0).then(|| (threads, name.to_owned()))
    };
    BLAS.into_iter()
        .filter_map(asked)
        .max()
        .or_else(|| asked(OPENMP))
}

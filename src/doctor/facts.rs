//! What one rank can see.

use super::variables::{self, BlasThreads};
use rma_engine::{Rank, Route, Runtime};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub host: String,
    pub variables: BTreeMap<String, String>,
    pub blas_threads: Option<BlasThreads>,
    /// The cores that this rank may use.
    pub own_cores: usize,
    pub limits: Limits,
    /// `None` if the runtime did not start.
    pub engine: Option<Engine>,
    /// Why the runtime did not start, or why the check failed.
    pub failure: Option<String>,
}

/// `None` is unlimited.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub address_space_bytes: Option<u64>,
    pub open_files: Option<u64>,
}

/// What only a running engine knows.
#[derive(Serialize, Deserialize)]
pub struct Engine {
    /// The cores of all the host's ranks together.
    pub cores: usize,
    pub available_bytes: u64,
    pub simd: String,
    /// Why the host's ranks cannot share memory. It is `None` if they can.
    pub unshared_reason: Option<String>,
    pub route: String,
    pub route_reason: String,
    pub passed_over: Vec<String>,
    pub domain_size: usize,
}

impl Facts {
    /// What is known without MPI.
    pub fn of_process() -> Facts {
        let limit = |resource| {
            let mut limit = libc::rlimit {
                rlim_cur: libc::RLIM_INFINITY,
                rlim_max: 0,
            };
            // SAFETY: `limit` is a valid place.
            unsafe { libc::getrlimit(resource, &mut limit) };
            Some(limit.rlim_cur).filter(|&value| value != libc::RLIM_INFINITY)
        };
        Facts {
            host: String::new(),
            variables: variables::ours(),
            blas_threads: variables::blas_threads(),
            own_cores: std::thread::available_parallelism().map_or(1, usize::from),
            limits: Limits {
                address_space_bytes: limit(libc::RLIMIT_AS),
                open_files: limit(libc::RLIMIT_NOFILE),
            },
            engine: None,
            failure: None,
        }
    }
}

/// Each rank, with the route to it.
pub fn routes(runtime: &Runtime) -> impl Iterator<Item = (Rank, Route)> {
    let ranks = (0..runtime.size() as u32).map(Rank);
    ranks.map(|rank| (rank, runtime.route(rank).expect("a rank of the job")))
}

impl Engine {
    pub fn of(runtime: &Runtime) -> Engine {
        let setup = runtime.setup();
        let network_route = routes(runtime)
            .map(|(_, route)| route)
            .find(|&route| route != Route::Shared);
        Engine {
            cores: setup.cores,
            available_bytes: setup.available_bytes,
            simd: runtime.simd().into(),
            unshared_reason: setup.unshared_reason,
            route: network_route.unwrap_or(Route::Shared).to_string(),
            route_reason: setup.route_reason,
            passed_over: setup.passed_over,
            domain_size: runtime.domain_size(),
        }
    }
}

//! The schema of a profile, which `docs/profile-format.md` describes. The engine writes it, and the
//! `ga-rs` command reads it. The file is a stable format, and these types are not part of the API.

#![allow(missing_docs)]

use serde::{Deserialize, Serialize};

pub const FORMAT: &str = "ga-rs-profile";
pub const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Profile {
    pub program: String,
    pub route: String,
    pub ranks: Vec<Rank>,
}

#[derive(Serialize, Deserialize)]
pub struct Rank {
    pub host: String,
    pub seconds: f64,
    pub peak_resident_bytes: u64,
    pub peak_global_bytes: u64,
    pub waiting_seconds: f64,
    pub operations: Vec<Operation>,
    pub traffic: Vec<Traffic>,
}

#[derive(Serialize, Deserialize)]
pub struct Operation {
    pub operation: String,
    pub size_up_to: u64,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Traffic {
    pub operation: Access,
    pub target: usize,
    pub calls: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Access {
    Put,
    Get,
    Accumulate,
    Rmw,
    #[serde(other)]
    Other,
}

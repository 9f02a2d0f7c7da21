//! Reads a profile, as `docs/profile-format.md` defines it.

use crate::Result;
use rma_engine::profile_format::{FORMAT, Profile, Rank, Traffic, VERSION};
use serde::Deserialize;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// 1,024 ranks that all reach each other in all four ways take a thirtieth of this.
const LARGEST_FILE: u64 = 8 << 30;

/// What every version has.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Label {
    format: Option<String>,
    version: Option<u64>,
}

fn check(rank: &Rank, ranks: usize) -> Result<()> {
    let times = rank.operations.iter().map(|operation| operation.seconds);
    let mut times = times.chain([rank.seconds, rank.waiting_seconds]);
    let mut sizes = rank.operations.iter().map(|operation| operation.size_up_to);
    if let Some(time) = times.find(|time| !(0.0..1e12).contains(time)) {
        Err(format!("has a time of {time:?} seconds"))
    } else if let Some(size) = sizes.find(|size| size.count_ones() > 1) {
        Err(format!(
            "has the size_up_to {size}, which is not a power of two"
        ))
    } else if let Some(Traffic { target, .. }) =
        rank.traffic.iter().find(|traffic| traffic.target >= ranks)
    {
        Err(format!(
            "has traffic to rank {target}, but the last rank is {}",
            ranks - 1
        ))
    } else {
        Ok(())
    }
}

fn damaged(error: serde_json::Error) -> String {
    match error.is_eof() {
        true => format!(
            "the profile is cut short ({error}): was the disk full, or the copy interrupted?"
        ),
        false => format!("the profile is damaged: {error}"),
    }
}

fn text_of(path: &Path) -> std::io::Result<String> {
    let file = File::open(path)?;
    if file.metadata()?.len() > LARGEST_FILE {
        return Err(std::io::Error::other("it is over the limit of 8 GiB"));
    }
    std::io::read_to_string(file.take(LARGEST_FILE))
}

pub fn read(path: &Path) -> Result<Profile> {
    let text = text_of(path).map_err(|error| format!("cannot read it: {error}"))?;
    let text = text.trim_start_matches('\u{feff}');
    let foreign = "this is not a ga-rs profile: give the file that GA_RS_PROFILE named";
    match text.trim_start().chars().next() {
        None => {
            return Err(
                "the file is empty: a job writes its profile only when it ends normally".into(),
            );
        }
        Some('{') => (),
        Some(_) => return Err(foreign.into()),
    }
    let label: Label = serde_json::from_str(text).map_err(damaged)?;
    match (label.format.as_deref(), label.version) {
        (Some(FORMAT), Some(1..=VERSION)) => (),
        (Some(FORMAT), Some(version @ 1..)) => {
            return Err(format!(
                "the profile has version {version}, and this ga-rs reads up to version {VERSION}: install a newer ga-rs"
            ));
        }
        (Some(FORMAT), _) => {
            return Err("the profile is damaged: it has no version".into());
        }
        _ => return Err(foreign.into()),
    }
    let profile: Profile = serde_json::from_str(text).map_err(damaged)?;
    if profile.ranks.is_empty() {
        return Err("the profile is damaged: it has no ranks".into());
    }
    for (number, rank) in profile.ranks.iter().enumerate() {
        let checked = check(rank, profile.ranks.len());
        checked.map_err(|fault| format!("the profile is damaged: rank {number} {fault}"))?;
    }
    Ok(profile)
}

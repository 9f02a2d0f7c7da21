//! Reads a profile, as `docs/profile-format.md` defines it.

use crate::Result;
use rma_engine::profile_format::{FORMAT, Profile, Rank, Traffic, VERSION};
use serde::Deserialize;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// In bytes. A profile takes a thirtieth of this if each of 1,024 ranks reaches every rank by put, get,
/// accumulate and read-modify-write.
const LARGEST_FILE: u64 = 8 << 30;

/// A time of this many seconds or more can only come from a damaged profile.
const IMPOSSIBLE_SECONDS: f64 = 1e12;

/// The fields that every version of the format has.
#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Label {
    format: Option<String>,
    version: Option<u64>,
}

/// Checks one rank of a profile of `ranks` ranks. An error completes a sentence that starts "rank 3".
fn check(rank: &Rank, ranks: usize) -> Result<()> {
    let times = rank.operations.iter().map(|operation| operation.seconds);
    let mut times = times.chain([rank.seconds, rank.waiting_seconds]);
    let mut sizes = rank.operations.iter().map(|operation| operation.size_up_to);
    if let Some(time) = times.find(|time| !(0.0..IMPOSSIBLE_SECONDS).contains(time)) {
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
    if error.is_eof() {
        format!("the profile is cut short ({error}): was the disk full, or the copy interrupted?")
    } else {
        format!("the profile is damaged: {error}")
    }
}

fn text_of(path: &Path) -> std::io::Result<String> {
    let file = File::open(path)?;
    if file.metadata()?.len() > LARGEST_FILE {
        return Err(std::io::Error::other("it is over the limit of 8 GiB"));
    }
    std::io::read_to_string(file.take(LARGEST_FILE))
}

/// Checks that `text` is a profile, of a version that this command reads.
fn check_label(text: &str) -> Result<()> {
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
    if label.format.as_deref() != Some(FORMAT) {
        return Err(foreign.into());
    }
    match label.version {
        None | Some(0) => Err("the profile is damaged: it has no version".into()),
        Some(1..=VERSION) => Ok(()),
        Some(version) => Err(format!(
            "the profile has version {version}, and this ga-rs reads up to version {VERSION}: install a newer ga-rs"
        )),
    }
}

pub fn read(path: &Path) -> Result<Profile> {
    const BYTE_ORDER_MARK: char = '\u{feff}';
    let text = text_of(path).map_err(|error| format!("cannot read it: {error}"))?;
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    check_label(text)?;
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

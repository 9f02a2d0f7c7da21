//! Text for people, pages and files.

#![forbid(unsafe_code)]

use crate::Result;
use serde::Serialize;
use std::collections::HashMap;
use std::hash::Hash;
use std::io::{ErrorKind, Write};

/// Replaces the characters that XML has no way to write with U+FFFD. They are U+FFFE, U+FFFF, and those
/// below U+0020 except newline and tab.
pub fn printable(text: &str) -> String {
    let unprintable = |letter| match letter {
        '\n' | '\t' => false,
        _ => matches!(letter, '\0'..' ' | '\u{fffe}' | '\u{ffff}'),
    };
    text.replace(unprintable, "\u{fffd}")
}

/// Writes to standard output. A reader that has gone away, as `head` does, is no failure.
pub fn print(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value).expect("the keys are text") + "\n"))
}

/// Three significant digits, or two below 1, with no needless zeros.
fn short(value: f64) -> String {
    // The limits are the least values that round up to 10 and to 100.
    let decimals = if value < 9.995 {
        2
    } else if value < 99.95 {
        1
    } else {
        0
    };
    let text = format!("{value:.decimals$}");
    if text.contains('.') {
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        text
    }
}

/// Writes `value`, which is in the first of `units`, in the largest unit that it reaches. Each unit is
/// `step` times the unit before it.
fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    // A value that would round up to `step` takes the next unit too.
    while value >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    short(value) + units[unit]
}

pub fn bytes(bytes: f64) -> String {
    scaled(
        bytes,
        1024.0,
        &[" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"],
    )
}

pub fn seconds(seconds: f64) -> String {
    match seconds {
        0.0 => "0 s".into(),
        _ => scaled(seconds * 1e9, 1000.0, &[" ns", " µs", " ms", " s"]),
    }
}

pub fn count(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G", "T"])
}

/// A share from 0 to 1, as a percentage. No share is rounded to "0%" or up to "100%".
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.1 => "under 0.1%".into(),
        part @ ..9.95 => format!("{part:.1}%"),
        99.5..100.0 => "over 99%".into(),
        part => format!("{part:.0}%"),
    }
}

/// All the digits, with commas between the thousands, as in "1,234,567".
pub fn exact(number: u128) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", exact(number / 1000), number % 1000),
    }
}

pub fn plural(count: usize, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        exact(count as u128),
        if count == 1 { "" } else { "s" }
    )
}

/// Ascending ranks, as in "rank 4" or "ranks 0-3, 8". A long list is cut short.
pub fn ranks(ranks: &[usize]) -> String {
    const RUNS_SHOWN: usize = 8;
    let mut runs = Vec::new();
    for run in ranks.chunk_by(|rank, next| rank + 1 == *next) {
        runs.push(match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
    }
    if runs.len() > RUNS_SHOWN {
        runs.truncate(RUNS_SHOWN);
        runs.push(format!("... ({} in all)", ranks.len()));
    }
    format!(
        "rank{} {}",
        if ranks.len() == 1 { "" } else { "s" },
        runs.join(", ")
    )
}

/// A value, and the ranks that have that value.
pub struct RanksWith<T> {
    pub value: T,
    pub ranks: Vec<usize>,
}

/// Groups pairs of a rank and a value by their values, in order of first appearance.
pub fn group_ranks<T: Clone + Eq + Hash>(
    values: impl IntoIterator<Item = (usize, T)>,
) -> Vec<RanksWith<T>> {
    let mut groups: Vec<RanksWith<T>> = Vec::new();
    let mut group_of_value: HashMap<T, usize> = HashMap::new();
    for (rank, value) in values {
        if let Some(&group) = group_of_value.get(&value) {
            groups[group].ranks.push(rank);
        } else {
            group_of_value.insert(value.clone(), groups.len());
            groups.push(RanksWith {
                value,
                ranks: vec![rank],
            });
        }
    }
    groups
}

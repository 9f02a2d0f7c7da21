//! Text for people, pages and files.

#![forbid(unsafe_code)]

use crate::Result;
use serde::Serialize;
use std::collections::HashMap;
use std::hash::Hash;
use std::io::{ErrorKind, Write};

/// Replaces the control characters, which XML has no way to write and a page does not show.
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
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    let text = format!("{value:.decimals$}");
    match text.contains('.') {
        true => text.trim_end_matches('0').trim_end_matches('.').into(),
        false => text,
    }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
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

/// Only none is 0%, and only all is 100%.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.1 => "under 0.1%".into(),
        part @ ..9.95 => format!("{part:.1}%"),
        99.5..100.0 => "over 99%".into(),
        part => format!("{part:.0}%"),
    }
}

/// Every digit, in threes.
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
    const MOST: usize = 8;
    let runs = ranks.chunk_by(|one, next| one + 1 == *next);
    let mut runs: Vec<_> = runs
        .map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        })
        .collect();
    if runs.len() > MOST {
        runs.splice(MOST.., [format!("... ({} in all)", ranks.len())]);
    }
    format!(
        "rank{} {}",
        if ranks.len() == 1 { "" } else { "s" },
        runs.join(", ")
    )
}

/// Each distinct value with the ranks that have it, in order of first appearance.
pub fn ranks_by<T: Clone + Eq + Hash>(
    values: impl IntoIterator<Item = (usize, T)>,
) -> Vec<(T, Vec<usize>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (rank, value) in values {
        let place = *places.entry(value.clone()).or_insert_with(|| {
            groups.push((value, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(rank);
    }
    groups
}

//! Who accesses whose memory, as a grid of at most 64 by 64 cells.

use super::charts::{Bins, Picture, Unit};
use crate::text;
use rma_engine::profile_format::{Profile, Traffic};

const MOST_CELLS: usize = 64;
const NONE: &str = "#f1f2f4";
/// From the most traffic to the least.
const SHADES: [&str; 6] = [
    "#081d58", "#24479d", "#1f86bc", "#4cb9c3", "#a5dcb7", "#ecf4a9",
];

/// The mean over each cell's pairs of ranks, so that a smaller last bin does not look quieter.
fn cells(profile: &Profile, bins: &Bins, measure: fn(&Traffic) -> u64) -> Vec<f64> {
    let sizes: Vec<_> = (0..bins.count)
        .map(|bin| bins.ranks_in(bin).len() as f64)
        .collect();
    let mut cells = vec![0.0; bins.count * bins.count];
    for (origin, rank) in profile.ranks.iter().enumerate() {
        for traffic in &rank.traffic {
            let (row, column) = (origin / bins.each, traffic.target / bins.each);
            cells[row * bins.count + column] +=
                measure(traffic) as f64 / (sizes[row] * sizes[column]);
        }
    }
    cells
}

pub fn draw(title: &str, profile: &Profile, measure: fn(&Traffic) -> u64, unit: Unit) -> String {
    let (left, top, side) = (48.0, 40.0, 320.0);
    let bins = Bins::new(profile.ranks.len(), MOST_CELLS);
    let cells = cells(profile, &bins, measure);
    let most = cells.iter().copied().fold(0.0, f64::max);
    let least = cells
        .iter()
        .copied()
        .filter(|&value| value > 0.0)
        .fold(most, f64::min);
    // The scale spans at least a factor of 8, or even traffic would look as if it had a pattern.
    let ratio = (most / least).max(8.0).powf(1.0 / SHADES.len() as f64);
    let tops: Vec<_> = (0..SHADES.len())
        .map(|shade| most / ratio.powi(shade as i32))
        .collect();

    let title = match bins.each {
        1 => title.into(),
        each => format!("{title} per pair of ranks, averaged over {each} × {each} ranks"),
    };
    let mut picture = Picture::new(&title, 470.0, top + side + 4.0);
    let step = side / bins.count as f64;
    let names: Vec<_> = (0..bins.count)
        .map(|bin| text::ranks(&bins.ranks_in(bin)))
        .collect();
    picture.block([left, top, side, side], NONE, "");
    for (cell, &value) in cells.iter().enumerate().filter(|(_, value)| **value > 0.0) {
        let (row, column) = (cell / bins.count, cell % bins.count);
        let shade = tops.iter().rposition(|&top| value <= top).unwrap_or(0);
        let place = [
            left + step * column as f64,
            top + step * row as f64,
            step,
            step,
        ];
        picture.block(
            place,
            SHADES[shade],
            &format!("{} on {}: {}", names[row], names[column], unit(value)),
        );
    }
    picture.label(left + side / 2.0, 9.0, "middle", "owner of the memory");
    picture.label(left - 6.0, top - 26.0, "end", "caller");
    for (middle, rank) in bins.ticks(8) {
        picture.label(left + step * middle, top - 11.0, "middle", &rank);
        picture.label(left - 6.0, top + step * middle, "end", &rank);
    }
    let key_at = |row: usize| top + 26.0 + 20.0 * row as f64;
    picture.label(left + side + 10.0, top + 6.0, "start", "up to");
    for (shade, colour) in SHADES.iter().enumerate() {
        picture.key(
            left + side + 10.0,
            key_at(shade),
            colour,
            &unit(tops[shade]),
        );
    }
    picture.key(left + side + 10.0, key_at(SHADES.len()), NONE, "none");
    picture.finish()
}

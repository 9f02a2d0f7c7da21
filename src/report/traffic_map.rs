//! Who accesses whose memory, as a grid of at most 64 by 64 cells.

use super::charts::{Bins, Unit};
use super::picture::{Anchor, Picture, Rectangle};
use crate::text;
use rma_engine::profile_format::{Profile, Traffic};

/// The most cells along each side of the grid.
const MOST_CELLS: usize = 64;
const NO_TRAFFIC: &str = "#f1f2f4";
/// From the most traffic to the least.
const SHADES: [&str; 6] = [
    "#081d58", "#24479d", "#1f86bc", "#4cb9c3", "#a5dcb7", "#ecf4a9",
];

// The grid's place in the picture, in pixels.
const LEFT: f64 = 48.0;
const TOP: f64 = 40.0;
const SIDE: f64 = 320.0;
const PICTURE_WIDTH: f64 = 470.0;

/// The value of each cell, row by row. A row is a bin of origins, and a column is a bin of targets.
///
/// A value is the mean over the cell's pairs of ranks, so that a smaller last bin does not look quieter.
fn cells(profile: &Profile, bins: &Bins, measure: fn(&Traffic) -> u64) -> Vec<f64> {
    let sizes: Vec<_> = (0..bins.count)
        .map(|bin| bins.ranks_in(bin).len() as f64)
        .collect();
    let mut cells = vec![0.0; bins.count * bins.count];
    for (origin, rank) in profile.ranks.iter().enumerate() {
        for traffic in &rank.traffic {
            let row = origin / bins.ranks_per_bin;
            let column = traffic.target / bins.ranks_per_bin;
            let pairs = sizes[row] * sizes[column];
            cells[row * bins.count + column] += measure(traffic) as f64 / pairs;
        }
    }
    cells
}

/// The greatest value that each of [`SHADES`] stands for. The scale is logarithmic.
fn shade_limits(cells: &[f64]) -> Vec<f64> {
    let most = cells.iter().copied().fold(0.0, f64::max);
    let least = cells
        .iter()
        .copied()
        .filter(|&value| value > 0.0)
        .fold(most, f64::min);
    // The scale spans at least a factor of 8. Otherwise uniform traffic would seem to have a pattern.
    let ratio = (most / least).max(8.0).powf(1.0 / SHADES.len() as f64);
    (0..SHADES.len())
        .map(|shade| most / ratio.powi(shade as i32))
        .collect()
}

fn draw_grid(picture: &mut Picture, bins: &Bins, cells: &[f64], limits: &[f64], unit: Unit) {
    let cell_side = SIDE / bins.count as f64;
    let names: Vec<_> = (0..bins.count)
        .map(|bin| text::ranks(&bins.ranks_in(bin)))
        .collect();
    let background = Rectangle {
        x: LEFT,
        y: TOP,
        width: SIDE,
        height: SIDE,
    };
    picture.rectangle(background, NO_TRAFFIC, "");
    for (cell, &value) in cells.iter().enumerate().filter(|(_, value)| **value > 0.0) {
        let row = cell / bins.count;
        let column = cell % bins.count;
        let shade = limits
            .iter()
            .rposition(|&limit| value <= limit)
            .unwrap_or(0);
        let square = Rectangle {
            x: LEFT + cell_side * column as f64,
            y: TOP + cell_side * row as f64,
            width: cell_side,
            height: cell_side,
        };
        let tooltip = format!("{} on {}: {}", names[row], names[column], unit(value));
        picture.rectangle(square, SHADES[shade], &tooltip);
    }
}

fn label_axes(picture: &mut Picture, bins: &Bins) {
    const MOST_TICKS: usize = 8;
    let cell_side = SIDE / bins.count as f64;
    picture.label(
        LEFT + SIDE / 2.0,
        9.0,
        Anchor::Middle,
        "owner of the memory",
    );
    picture.label(LEFT - 6.0, TOP - 26.0, Anchor::End, "caller");
    for tick in bins.ticks(MOST_TICKS) {
        let offset = cell_side * tick.position;
        picture.label(LEFT + offset, TOP - 11.0, Anchor::Middle, &tick.label);
        picture.label(LEFT - 6.0, TOP + offset, Anchor::End, &tick.label);
    }
}

fn draw_legend(picture: &mut Picture, limits: &[f64], unit: Unit) {
    let x = LEFT + SIDE + 10.0;
    let y_of_row = |row: usize| TOP + 26.0 + 20.0 * row as f64;
    picture.label(x, TOP + 6.0, Anchor::Start, "up to");
    for (shade, colour) in SHADES.iter().enumerate() {
        picture.legend_entry(x, y_of_row(shade), colour, &unit(limits[shade]));
    }
    picture.legend_entry(x, y_of_row(SHADES.len()), NO_TRAFFIC, "none");
}

pub fn draw(title: &str, profile: &Profile, measure: fn(&Traffic) -> u64, unit: Unit) -> String {
    let bins = Bins::new(profile.ranks.len(), MOST_CELLS);
    let cells = cells(profile, &bins, measure);
    let limits = shade_limits(&cells);
    let title = match bins.ranks_per_bin {
        1 => title.into(),
        ranks => format!("{title} per pair of ranks, averaged over {ranks} × {ranks} ranks"),
    };
    let mut picture = Picture::new(&title, PICTURE_WIDTH, TOP + SIDE + 4.0);
    draw_grid(&mut picture, &bins, &cells, &limits, unit);
    label_axes(&mut picture, &bins);
    draw_legend(&mut picture, &limits, unit);
    picture.finish()
}

//! Bar charts in SVG. Lengths are in pixels. No text here comes from the profile.

use super::picture::{Anchor, Picture, Rectangle};
use super::totals::{Sum, SumPerTransfer, TRANSFERS, Totals, share};
use crate::text;

/// Writes a value with its unit.
pub type Unit = fn(f64) -> String;

// Readers with colour blindness can tell this blue, orange and green apart.
const BLUE: &str = "#0072b2";
const ORANGE: &str = "#e69f00";
const GREEN: &str = "#009e73";
const PALE_BLUE: &str = "#a6cee8";
const GREY: &str = "#d5d9de";
const TRANSFER_COLOURS: [&str; TRANSFERS.len()] = [BLUE, ORANGE, GREEN];

/// An axis of ranks, cut into equal bins of consecutive ranks. The last bin may hold fewer ranks.
pub struct Bins {
    ranks: usize,
    pub ranks_per_bin: usize,
    pub count: usize,
}

/// A label on an axis of ranks.
pub struct Tick {
    /// The middle of the labelled bin, in bins from the start of the axis.
    pub position: f64,
    /// The first rank of the bin.
    pub label: String,
}

impl Bins {
    pub fn new(ranks: usize, most_bins: usize) -> Bins {
        let ranks_per_bin = ranks.div_ceil(most_bins).next_power_of_two();
        Bins {
            ranks,
            ranks_per_bin,
            count: ranks.div_ceil(ranks_per_bin),
        }
    }

    pub fn ranks_in(&self, bin: usize) -> Vec<usize> {
        let first = bin * self.ranks_per_bin;
        let end = self.ranks.min(first + self.ranks_per_bin);
        (first..end).collect()
    }

    /// Up to `most` evenly spaced labels.
    pub fn ticks(&self, most: usize) -> impl Iterator<Item = Tick> {
        let step = self.count.div_ceil(most).next_power_of_two();
        (0..self.count).step_by(step).map(|bin| Tick {
            position: bin as f64 + 0.5,
            label: (bin * self.ranks_per_bin).to_string(),
        })
    }
}

/// The area of [`by_rank`]'s picture that holds the bars.
const RANK_PLOT: Rectangle = Rectangle {
    x: 76.0,
    y: 10.0,
    width: 860.0,
    height: 140.0,
};

/// One upright bar for each bin of ranks.
///
/// A bar of several ranks shows their least and their greatest value, so that no single rank is lost.
pub fn by_rank(title: &str, values: &[f64], unit: Unit) -> String {
    const MOST_BARS: usize = 128;
    let bins = Bins::new(values.len(), MOST_BARS);
    let highest = values.iter().copied().fold(0.0, f64::max);
    let bin_width = RANK_PLOT.width / bins.count as f64;
    let bar_width = f64::min(bin_width * 0.8, 60.0);
    let mut picture = Picture::new(title, 960.0, 196.0);
    draw_grid_lines(&mut picture, highest, unit);
    for (bin, values) in values.chunks(bins.ranks_per_bin).enumerate() {
        let least = values.iter().copied().fold(values[0], f64::min);
        let greatest = values.iter().copied().fold(values[0], f64::max);
        let ranks = text::ranks(&bins.ranks_in(bin));
        let tooltip = if least < greatest {
            format!("{ranks}: {} to {}", unit(least), unit(greatest))
        } else {
            format!("{ranks}: {}", unit(greatest))
        };
        let middle = RANK_PLOT.x + bin_width * (bin as f64 + 0.5);
        let bar = |value| {
            let height = RANK_PLOT.height * share(value, highest);
            Rectangle {
                x: middle - bar_width / 2.0,
                y: RANK_PLOT.y + RANK_PLOT.height - height,
                width: bar_width,
                height,
            }
        };
        picture.rectangle(bar(greatest), PALE_BLUE, &tooltip);
        picture.rectangle(bar(least), BLUE, &tooltip);
    }
    label_ranks(&mut picture, &bins, bin_width);
    picture.finish()
}

/// Labelled lines at zero, at half of `highest`, and at `highest`.
fn draw_grid_lines(picture: &mut Picture, highest: f64, unit: Unit) {
    let fractions: &[f64] = if highest > 0.0 {
        &[0.0, 0.5, 1.0]
    } else {
        &[0.0]
    };
    for fraction in fractions {
        let y = RANK_PLOT.y + RANK_PLOT.height * (1.0 - fraction);
        let line = Rectangle {
            y,
            height: 1.0,
            ..RANK_PLOT
        };
        picture.rectangle(line, GREY, "");
        picture.label(RANK_PLOT.x - 8.0, y, Anchor::End, &unit(highest * fraction));
    }
}

/// The axis of ranks below the bars, and a legend if a bar stands for several ranks.
fn label_ranks(picture: &mut Picture, bins: &Bins, bin_width: f64) {
    const MOST_TICKS: usize = 16;
    const LAST_LINE_Y: f64 = 186.0;
    let left = RANK_PLOT.x;
    let ticks_y = RANK_PLOT.y + RANK_PLOT.height + 14.0;
    for tick in bins.ticks(MOST_TICKS) {
        let x = left + bin_width * tick.position;
        picture.label(x, ticks_y, Anchor::Middle, &tick.label);
    }
    picture.label(
        left + RANK_PLOT.width / 2.0,
        LAST_LINE_Y,
        Anchor::Middle,
        "rank",
    );
    if bins.ranks_per_bin > 1 {
        let least = format!("least of {} ranks", bins.ranks_per_bin);
        picture.legend_entry(left, LAST_LINE_Y, BLUE, &least);
        picture.legend_entry(left + 170.0, LAST_LINE_Y, PALE_BLUE, "greatest");
    }
}

/// The size classes to draw: 0 if some transfers were empty, and then every power of two from the
/// smallest class in use to the largest.
fn size_classes(totals: &Totals) -> Vec<u64> {
    let mut classes = Vec::new();
    if totals.sizes.contains_key(&0) {
        classes.push(0);
    }
    if let Some((&smallest, _)) = totals.sizes.range(1..).next()
        && let Some((&largest, _)) = totals.sizes.last_key_value()
    {
        let powers_of_two = (0..u64::BITS).map(|power| 1_u64 << power);
        classes.extend(powers_of_two.filter(|size| (smallest..=largest).contains(size)));
    }
    classes
}

/// One horizontal bar for each size class, with a part for each kind of transfer.
pub fn by_size(title: &str, totals: &Totals, measure: fn(&Sum) -> f64, unit: Unit) -> String {
    const LEFT: f64 = 110.0;
    const LONGEST_BAR: f64 = 280.0;
    const BAR_HEIGHT: f64 = 14.0;
    const ROW_HEIGHT: f64 = 20.0;
    let classes = size_classes(totals);
    let total = |sums: &SumPerTransfer| sums.iter().map(measure).sum::<f64>();
    let largest_total = totals.sizes.values().map(total).fold(0.0, f64::max);

    let mut picture = Picture::new(title, 470.0, 30.0 + ROW_HEIGHT * classes.len() as f64);
    for (kind, name) in TRANSFERS.iter().enumerate() {
        picture.legend_entry(
            LEFT + 60.0 * kind as f64,
            10.0,
            TRANSFER_COLOURS[kind],
            name,
        );
    }
    for (row, size) in classes.iter().enumerate() {
        let y = 36.0 + ROW_HEIGHT * row as f64;
        let name = format!("up to {}", text::bytes(*size as f64));
        picture.label(LEFT - 8.0, y, Anchor::End, &name);
        let Some(sums) = totals.sizes.get(size) else {
            continue;
        };
        let mut x = LEFT;
        for (kind, value) in sums.iter().map(measure).enumerate() {
            let width = LONGEST_BAR * share(value, largest_total);
            let part = Rectangle {
                x,
                y: y - BAR_HEIGHT / 2.0,
                width,
                height: BAR_HEIGHT,
            };
            let tooltip = format!("{}: {}", TRANSFERS[kind], unit(value));
            picture.rectangle(part, TRANSFER_COLOURS[kind], &tooltip);
            x += width;
        }
        picture.label(x + 6.0, y, Anchor::Start, &unit(total(sums)));
    }
    picture.finish()
}

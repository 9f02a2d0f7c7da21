//! Bar charts in SVG. No text here comes from the profile.

use super::totals::{Sum, TRANSFERS, Totals, share};
use crate::text;

/// Writes a value with its unit.
pub type Unit = fn(f64) -> String;

/// Blue, orange and green that readers with colour blindness can tell apart.
const COLOURS: [&str; 3] = ["#0072b2", "#e69f00", "#009e73"];
const PALE: &str = "#a6cee8";
const MOST_BARS: usize = 128;

pub struct Picture(String);

impl Picture {
    pub fn new(title: &str, width: f64, height: f64) -> Picture {
        Picture(format!(
            "<figure style=\"max-width:{width}px\"><figcaption>{title}</figcaption>\n\
             <svg role=\"img\" aria-label=\"{title}\" viewBox=\"0 0 {width} {height}\">\n"
        ))
    }

    /// `anchor` is start, middle or end.
    pub fn label(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        self.0 +=
            &format!("<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>\n");
    }

    /// `tip` shows under the pointer.
    pub fn block(&mut self, [x, y, width, height]: [f64; 4], colour: &str, tip: &str) {
        let tip = if tip.is_empty() {
            String::new()
        } else {
            format!("<title>{tip}</title>")
        };
        self.0 += &format!(
            "<rect x=\"{x:.2}\" y=\"{y:.2}\" width=\"{width:.2}\" height=\"{height:.2}\" fill=\"{colour}\">{tip}</rect>\n"
        );
    }

    pub fn key(&mut self, x: f64, y: f64, colour: &str, text: &str) {
        self.block([x, y - 6.0, 12.0, 12.0], colour, "");
        self.label(x + 17.0, y, "start", text);
    }

    pub fn finish(self) -> String {
        self.0 + "</svg></figure>\n"
    }
}

/// An axis of ranks, cut into equal bins of consecutive ranks. The last bin may hold fewer.
pub struct Bins {
    ranks: usize,
    pub each: usize,
    pub count: usize,
}

impl Bins {
    pub fn new(ranks: usize, most: usize) -> Bins {
        let each = ranks.div_ceil(most).next_power_of_two();
        Bins {
            ranks,
            each,
            count: ranks.div_ceil(each),
        }
    }

    pub fn ranks_in(&self, bin: usize) -> Vec<usize> {
        (bin * self.each..self.ranks.min((bin + 1) * self.each)).collect()
    }

    /// Up to `most` labels: the middle of a bin, counted in bins, and its first rank.
    pub fn ticks(&self, most: usize) -> impl Iterator<Item = (f64, String)> {
        let step = self.count.div_ceil(most).next_power_of_two();
        (0..self.count)
            .step_by(step)
            .map(|bin| (bin as f64 + 0.5, (bin * self.each).to_string()))
    }
}

/// A bar of several ranks shows their least and greatest value, so that no single rank is lost.
pub fn by_rank(title: &str, values: &[f64], unit: Unit) -> String {
    let (left, top, width, height) = (76.0, 10.0, 860.0, 140.0);
    let bins = Bins::new(values.len(), MOST_BARS);
    let (highest, step) = (
        values.iter().copied().fold(0.0, f64::max),
        width / bins.count as f64,
    );
    let mut picture = Picture::new(title, 960.0, 196.0);
    for part in [0.0, 0.5, 1.0]
        .into_iter()
        .filter(|&part| part == 0.0 || highest > 0.0)
    {
        let y = top + height * (1.0 - part);
        picture.block([left, y, width, 1.0], "#d5d9de", "");
        picture.label(left - 8.0, y, "end", &unit(highest * part));
    }
    for (bin, values) in values.chunks(bins.each).enumerate() {
        let [least, most] =
            [f64::min, f64::max].map(|pick| values.iter().copied().fold(values[0], pick));
        let from = if least < most {
            unit(least) + " to "
        } else {
            String::new()
        };
        let tip = format!("{}: {from}{}", text::ranks(&bins.ranks_in(bin)), unit(most));
        let thickness = f64::min(step * 0.8, 60.0);
        let x = left + step * (bin as f64 + 0.5) - thickness / 2.0;
        for (value, colour) in [(most, PALE), (least, COLOURS[0])] {
            let length = height * share(value, highest);
            picture.block([x, top + height - length, thickness, length], colour, &tip);
        }
    }
    for (middle, rank) in bins.ticks(16) {
        picture.label(left + step * middle, top + height + 14.0, "middle", &rank);
    }
    picture.label(left + width / 2.0, 186.0, "middle", "rank");
    if bins.each > 1 {
        picture.key(
            left,
            186.0,
            COLOURS[0],
            &format!("least of {} ranks", bins.each),
        );
        picture.key(left + 170.0, 186.0, PALE, "greatest");
    }
    picture.finish()
}

/// One stacked bar for each size class, from the smallest in use to the largest.
pub fn by_size(title: &str, totals: &Totals, measure: fn(&Sum) -> f64, unit: Unit) -> String {
    let (left, width, step) = (110.0, 280.0, 20.0);
    let (smallest, largest) = (
        totals.sizes.range(1..).next(),
        totals.sizes.last_key_value(),
    );
    let in_range = |size: &u64| {
        smallest
            .zip(largest)
            .is_some_and(|(from, to)| (from.0..=to.0).contains(&size))
    };
    let empty = totals.sizes.contains_key(&0).then_some(0);
    let sizes: Vec<u64> = empty
        .into_iter()
        .chain((0..64).map(|power| 1 << power).filter(in_range))
        .collect();
    let total = |sums: &[Sum; 3]| sums.iter().map(measure).sum::<f64>();
    let longest = totals.sizes.values().map(total).fold(0.0, f64::max);

    let mut picture = Picture::new(title, 470.0, 30.0 + step * sizes.len() as f64);
    for (kind, name) in TRANSFERS.iter().enumerate() {
        picture.key(left + 60.0 * kind as f64, 10.0, COLOURS[kind], name);
    }
    for (row, size) in sizes.iter().enumerate() {
        let (mut x, y) = (left, 36.0 + step * row as f64);
        picture.label(
            left - 8.0,
            y,
            "end",
            &format!("up to {}", text::bytes(*size as f64)),
        );
        let Some(sums) = totals.sizes.get(size) else {
            continue;
        };
        for (kind, value) in sums.iter().map(measure).enumerate() {
            let (length, tip) = (
                width * share(value, longest),
                format!("{}: {}", TRANSFERS[kind], unit(value)),
            );
            picture.block([x, y - 7.0, length, 14.0], COLOURS[kind], &tip);
            x += length;
        }
        picture.label(x + 6.0, y, "start", &unit(total(sums)));
    }
    picture.finish()
}

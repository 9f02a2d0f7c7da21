//! Medians, ratios and geometric means, as a table and as CSV.

use crate::options::{Hosts, Suite};

pub const CSV_HEADER: &str = "hosts,suite,row,contender,median_us,least_us,greatest_us\n";

/// This row times no call, so it stays out of the means.
pub const COMPUTE: &str = "compute";

/// These rows guard against known slow paths. The means leave them out, and so stay comparable from
/// release to release.
const BESIDE_THE_MEAN: [&str; 4] = [
    "nbput_64x8B",
    "gather_repeated",
    "scatter_acc_repeated",
    "tile_gets",
];

/// The times of one suite on one placement.
pub struct Table {
    pub suite: Suite,
    hosts: Hosts,
    pub contenders: Vec<String>,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub name: String,
    /// For each contender, its microseconds in ascending order.
    times: Vec<Vec<f64>>,
}

impl Row {
    pub fn median(&self, column: usize) -> Option<f64> {
        let times = &self.times[column];
        let upper = times.get(times.len() / 2)?;
        Some((times[(times.len() - 1) / 2] + upper) / 2.0)
    }

    /// How many times faster the first contender is.
    pub fn ratio(&self, column: usize) -> Option<f64> {
        Some(self.median(column)? / self.median(0)?)
    }
}

/// At least three significant digits, and no exponent.
pub fn figure(value: Option<f64>, unit: &str) -> String {
    value.map_or("-".into(), |value| {
        let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
        format!("{value:.decimals$}{unit}")
    })
}

impl Table {
    pub fn new(suite: Suite, hosts: Hosts, contenders: Vec<String>) -> Table {
        Table {
            suite,
            hosts,
            contenders,
            rows: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn add(&mut self, name: &str, column: usize, microseconds: f64) {
        let known = self.rows.iter().position(|row| row.name == name);
        let index = known.unwrap_or_else(|| {
            let (name, times) = (name.into(), vec![Vec::new(); self.contenders.len()]);
            self.rows.push(Row { name, times });
            self.rows.len() - 1
        });
        let times = &mut self.rows[index].times[column];
        times.push(microseconds);
        times.sort_by(f64::total_cmp);
    }

    pub fn timed_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.name != COMPUTE)
    }

    fn averaged_rows(&self) -> impl Iterator<Item = &Row> {
        self.timed_rows()
            .filter(|row| !BESIDE_THE_MEAN.contains(&&*row.name))
    }

    fn geometric_mean(&self, column: usize) -> Option<f64> {
        let logarithms = self
            .averaged_rows()
            .map(|row| Some(row.ratio(column)?.ln()));
        let (sum, count) = (
            logarithms.sum::<Option<f64>>()?,
            self.averaged_rows().count(),
        );
        (count > 0).then(|| (sum / count as f64).exp())
    }

    pub fn title(&self) -> String {
        let hosts = ["one host", "two hosts"][self.hosts as usize - 1];
        format!("{} rows on {hosts}", self.suite_name())
    }

    /// For each row and then their mean, the ratio of each contender after the first.
    pub fn ratios(&self) -> Vec<(&str, Vec<Option<f64>>)> {
        let others = || 1..self.contenders.len();
        let means = others().map(|column| self.geometric_mean(column)).collect();
        self.timed_rows()
            .map(|row| (&*row.name, others().map(|i| row.ratio(i)).collect()))
            .chain([("geometric mean", means)])
            .collect()
    }

    fn suite_name(&self) -> &'static str {
        match self.suite {
            Suite::Armci => "ARMCI",
            Suite::Ga => "GA",
            Suite::Tasks => "Task",
        }
    }

    pub fn text(&self) -> String {
        let names = &self.contenders;
        let width = names.iter().map(|name| name.len() + 7).fold(11, usize::max);
        let line =
            |label: &str, time: &dyn Fn(usize) -> String, ratio: &dyn Fn(usize) -> String| {
                let cells = (0..names.len())
                    .map(time)
                    .chain((1..names.len()).map(ratio));
                let cells: String = cells.map(|cell| format!("{cell:>width$}")).collect();
                format!("{label:<26}{cells}\n")
            };
        let (title, first) = (self.title(), &names[0]);
        let mut text = format!("{title}: microseconds, and {first}'s speed-up\n");
        text += &line("", &|i| names[i].clone(), &|i| format!("over {}", names[i]));
        let row_line = |row: &Row| {
            let time = |column| figure(row.median(column), "");
            line(&row.name, &time, &|i| figure(row.ratio(i), "x"))
        };
        text.extend(self.averaged_rows().map(row_line));
        let label = format!("geometric mean of {}", self.averaged_rows().count());
        let mean = |column| figure(self.geometric_mean(column), "x");
        text += &line(&label, &|_| String::new(), &mean);
        let beside = |row: &&Row| BESIDE_THE_MEAN.contains(&&*row.name);
        text.extend(self.rows.iter().filter(beside).map(row_line));
        text + &self.summary()
    }

    pub fn csv(&self) -> String {
        let (hosts, suite) = (self.hosts as usize, self.suite_name());
        let mut csv = String::new();
        for row in &self.rows {
            for (column, contender) in self.contenders.iter().enumerate() {
                let (name, times) = (&row.name, &row.times[column]);
                if let Some(median) = row.median(column) {
                    let (least, most) = (times[0], times[times.len() - 1]);
                    csv += &format!("{hosts},{suite},{name},{contender},{median},{least},{most}\n");
                }
            }
        }
        csv
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contenders::FLOOR;

    #[test]
    fn means_are_over_ratios_of_medians_and_leave_out_some_rows() {
        let mut table = Table::new(Suite::Armci, Hosts::Two, vec!["a".into(), FLOOR.into()]);
        for (row, column, times) in [
            ("put", 0, &[90.0, 1.0, 2.0][..]),
            ("put", 1, &[3.0, 5.0]),
            ("get", 0, &[1.0]),
            ("get", 1, &[8.0]),
            ("nbput_64x8B", 0, &[1.0]),
            ("nbput_64x8B", 1, &[100.0]),
            (COMPUTE, 0, &[1122.0]),
            (COMPUTE, 1, &[1020.0]),
        ] {
            times.iter().for_each(|&time| table.add(row, column, time));
        }
        assert!((table.geometric_mean(1).unwrap() - 4.0).abs() < 1e-12);
        assert!(table.text().ends_with("computation: a +10.0%\n"));
        assert!(table.csv().starts_with("2,ARMCI,put,a,2,1,90\n"));
    }
}

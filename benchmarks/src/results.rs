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

/// One line of the chart.
pub struct Ratios<'a> {
    pub label: &'a str,
    /// For each contender after the first, its time divided by the first contender's time.
    pub values: Vec<Option<f64>>,
}

impl Row {
    fn is_beside_the_mean(&self) -> bool {
        BESIDE_THE_MEAN.contains(&self.name.as_str())
    }

    /// The median time of the contender in `column`, if that contender has run this row.
    pub fn median(&self, column: usize) -> Option<f64> {
        let times = &self.times[column];
        // If the count is odd, the two middle times are the same time.
        let upper_middle = times.get(times.len() / 2)?;
        let lower_middle = times[(times.len() - 1) / 2];
        Some((lower_middle + upper_middle) / 2.0)
    }

    /// How many times faster the first contender is than the contender in `column`.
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
        let index = match self.rows.iter().position(|row| row.name == name) {
            Some(index) => index,
            None => {
                self.rows.push(Row {
                    name: name.into(),
                    times: vec![Vec::new(); self.contenders.len()],
                });
                self.rows.len() - 1
            }
        };
        let times = &mut self.rows[index].times[column];
        times.push(microseconds);
        times.sort_by(f64::total_cmp);
    }

    pub fn timed_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.name != COMPUTE)
    }

    fn averaged_rows(&self) -> impl Iterator<Item = &Row> {
        self.timed_rows().filter(|row| !row.is_beside_the_mean())
    }

    /// The geometric mean of a contender's ratios. `None` if there is no row, or a row has no ratio.
    fn geometric_mean(&self, column: usize) -> Option<f64> {
        let count = self.averaged_rows().count();
        if count == 0 {
            return None;
        }
        let mut sum_of_logarithms = 0.0;
        for row in self.averaged_rows() {
            sum_of_logarithms += row.ratio(column)?.ln();
        }
        Some((sum_of_logarithms / count as f64).exp())
    }

    pub fn title(&self) -> String {
        let hosts = match self.hosts {
            Hosts::One => "one host",
            Hosts::Two => "two hosts",
        };
        format!("{} rows on {hosts}", self.suite_name())
    }

    /// The ratios of each row, and then their means.
    pub fn ratios(&self) -> Vec<Ratios<'_>> {
        let others = || 1..self.contenders.len();
        let mut lines = Vec::new();
        for row in self.timed_rows() {
            lines.push(Ratios {
                label: &row.name,
                values: others().map(|column| row.ratio(column)).collect(),
            });
        }
        lines.push(Ratios {
            label: "geometric mean",
            values: others().map(|column| self.geometric_mean(column)).collect(),
        });
        lines
    }

    fn suite_name(&self) -> &'static str {
        match self.suite {
            Suite::Armci => "ARMCI",
            Suite::Ga => "GA",
            Suite::Tasks => "Task",
        }
    }

    /// One line of the text: a `time` for each contender, and a `ratio` for each contender after the first.
    fn line(
        &self,
        label: &str,
        time: impl Fn(usize) -> String,
        ratio: impl Fn(usize) -> String,
    ) -> String {
        const LEAST_WIDTH: usize = 11;
        let names = &self.contenders;
        let widths = names.iter().map(|name| "  over ".len() + name.len());
        let width = widths.fold(LEAST_WIDTH, usize::max);
        let times = (0..names.len()).map(time);
        let ratios = (1..names.len()).map(ratio);
        let cells: String = times
            .chain(ratios)
            .map(|cell| format!("{cell:>width$}"))
            .collect();
        format!("{label:<26}{cells}\n")
    }

    fn row_line(&self, row: &Row) -> String {
        let time = |column| figure(row.median(column), "");
        let ratio = |column| figure(row.ratio(column), "x");
        self.line(&row.name, time, ratio)
    }

    pub fn text(&self) -> String {
        let names = &self.contenders;
        let title = self.title();
        let first = &names[0];
        let mut text = format!("{title}: microseconds, and {first}'s speed-up\n");
        text += &self.line(
            "",
            |column| names[column].clone(),
            |column| format!("over {}", names[column]),
        );
        for row in self.averaged_rows() {
            text += &self.row_line(row);
        }
        let label = format!("geometric mean of {}", self.averaged_rows().count());
        let mean = |column| figure(self.geometric_mean(column), "x");
        text += &self.line(&label, |_| String::new(), mean);
        for row in self.rows.iter().filter(|row| row.is_beside_the_mean()) {
            text += &self.row_line(row);
        }
        text + &self.summary()
    }

    pub fn csv(&self) -> String {
        let hosts = self.hosts as usize;
        let suite = self.suite_name();
        let mut csv = String::new();
        for row in &self.rows {
            for (column, contender) in self.contenders.iter().enumerate() {
                let name = &row.name;
                let times = &row.times[column];
                if let Some(median) = row.median(column) {
                    let least = times[0];
                    let most = times[times.len() - 1];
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
            for &time in times {
                table.add(row, column, time);
            }
        }
        assert!((table.geometric_mean(1).unwrap() - 4.0).abs() < 1e-12);
        assert!(table.text().ends_with("computation: a +10.0%\n"));
        assert!(table.csv().starts_with("2,ARMCI,put,a,2,1,90\n"));
    }
}

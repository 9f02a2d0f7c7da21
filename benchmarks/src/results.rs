//! Medians, ratios and geometric means, as a table and as CSV.

use crate::contenders::FLOOR;
use crate::options::{Hosts, Suite};

pub const CSV_HEADER: &str = "hosts,suite,row,contender,median_us,least_us,greatest_us\n";

/// This row times no call, so it stays out of the means.
const COMPUTE: &str = "compute";

/// The times of one suite on one placement.
pub struct Table {
    suite: Suite,
    hosts: Hosts,
    contenders: Vec<String>,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    /// For each contender, its microseconds in ascending order.
    times: Vec<Vec<f64>>,
}

impl Row {
    fn median(&self, column: usize) -> Option<f64> {
        let times = &self.times[column];
        let upper = times.get(times.len() / 2)?;
        Some((times[(times.len() - 1) / 2] + upper) / 2.0)
    }

    /// How many times faster the first contender is.
    fn ratio(&self, column: usize) -> Option<f64> {
        Some(self.median(column)? / self.median(0)?)
    }
}

/// At least three significant digits, and no exponent.
fn figure(value: Option<f64>, unit: &str) -> String {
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

    fn timed_rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.name != COMPUTE)
    }

    fn geometric_mean(&self, column: usize) -> Option<f64> {
        let logarithms = self.timed_rows().map(|row| Some(row.ratio(column)?.ln()));
        let (sum, count) = (logarithms.sum::<Option<f64>>()?, self.timed_rows().count());
        (count > 0).then(|| (sum / count as f64).exp())
    }

    pub fn contenders(&self) -> &[String] {
        &self.contenders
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
        }
    }

    /// How much each library slows pure computation, beyond what the floor's run loses.
    fn slowdowns(&self) -> Option<String> {
        let row = self.rows.iter().find(|row| row.name == COMPUTE)?;
        let floor = self.contenders.iter().position(|name| name == FLOOR);
        let alone = floor.map_or(Some(1000.0), |column| row.median(column))?;
        let libraries = (0..self.contenders.len()).filter(|&column| Some(column) != floor);
        let each = libraries.filter_map(|column| {
            let percent = (row.median(column)? / alone - 1.0) * 100.0;
            Some(format!("{} {percent:+.1}%", self.contenders[column]))
        });
        let each = each.collect::<Vec<_>>().join(", ");
        Some(format!("Time added to pure computation: {each}\n"))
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
        for row in self.timed_rows() {
            let time = |column| figure(row.median(column), "");
            text += &line(&row.name, &time, &|i| figure(row.ratio(i), "x"));
        }
        let label = format!("geometric mean of {}", self.timed_rows().count());
        let mean = |column| figure(self.geometric_mean(column), "x");
        text + &line(&label, &|_| String::new(), &mean) + &self.slowdowns().unwrap_or_default()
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

    #[test]
    fn means_are_over_ratios_of_medians_and_leave_out_computation() {
        let mut table = Table::new(Suite::Armci, Hosts::Two, vec!["a".into(), FLOOR.into()]);
        for (row, column, times) in [
            ("put", 0, &[90.0, 1.0, 2.0][..]),
            ("put", 1, &[3.0, 5.0]),
            ("get", 0, &[1.0]),
            ("get", 1, &[8.0]),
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

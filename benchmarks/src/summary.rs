//! The lines under a table: what to look at first.

use crate::contenders::FLOOR;
use crate::options::Suite;
use crate::results::{COMPUTE, Table, figure};

/// A row is listed if the first contender's speed-up over a library is below this.
const SLOW: f64 = 0.9;

/// How long the computation of the row [`COMPUTE`] takes if nothing disturbs it.
const COMPUTE_MICROSECONDS: f64 = 1000.0;

impl Table {
    fn floor_column(&self) -> Option<usize> {
        self.contenders.iter().position(|name| name == FLOOR)
    }

    /// The columns of all contenders but the floor.
    fn library_columns(&self) -> impl Iterator<Item = usize> {
        (0..self.contenders.len()).filter(|&column| Some(column) != self.floor_column())
    }

    /// Lists the rows in which the first contender is clearly slower than the contender in `column`.
    fn slow_rows(&self, column: usize) -> String {
        let mut slow = Vec::new();
        for row in self.timed_rows() {
            if let Some(ratio) = row.ratio(column)
                && ratio < SLOW
            {
                slow.push(format!("{} {}", row.name, figure(Some(ratio), "x")));
            }
        }
        let list = if slow.is_empty() {
            "none".into()
        } else {
            slow.join(", ")
        };
        let name = &self.contenders[column];
        format!("Rows under {SLOW}x of {name}: {list}\n")
    }

    /// For the suite of tasks, the time that a contender loses in each row, as a multiple of the floor's loss.
    fn losses(&self, column: usize) -> Option<String> {
        if self.suite != Suite::Tasks {
            return None;
        }
        let floor = self.floor_column()?;
        let mut multiples = Vec::new();
        for row in self.timed_rows() {
            let multiple = row.median(column)? / row.median(floor)?;
            multiples.push(figure(Some(multiple), "x"));
        }
        let name = &self.contenders[column];
        Some(format!(
            "Time lost by {name}, over the floor's: {}\n",
            multiples.join(", ")
        ))
    }

    /// How much each library slows pure computation, beyond what the floor's run loses.
    fn slowdowns(&self) -> Option<String> {
        let row = self.rows.iter().find(|row| row.name == COMPUTE)?;
        let without_library = match self.floor_column() {
            Some(floor) => row.median(floor)?,
            None => COMPUTE_MICROSECONDS,
        };
        let mut slowdowns = Vec::new();
        for column in self.library_columns() {
            if let Some(median) = row.median(column) {
                let percent = (median / without_library - 1.0) * 100.0;
                slowdowns.push(format!("{} {percent:+.1}%", self.contenders[column]));
            }
        }
        let list = slowdowns.join(", ");
        Some(format!("Time added to pure computation: {list}\n"))
    }

    pub fn summary(&self) -> String {
        let mut summary = String::new();
        for column in self.library_columns().filter(|&column| column != 0) {
            summary += &self.slow_rows(column);
        }
        for column in self.library_columns() {
            summary.extend(self.losses(column));
        }
        summary.extend(self.slowdowns());
        summary
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Hosts;

    #[test]
    fn slow_rows_and_losses_are_listed() {
        let names = ["a", "b", "c", FLOOR].map(String::from);
        let mut table = Table::new(Suite::Tasks, Hosts::Two, names.into());
        for (row, times) in [
            ("short", [4.0, 2.0, 4.0, 1.0]),
            ("long", [3.0, 6.0, 2.8, 2.0]),
        ] {
            for (column, time) in times.into_iter().enumerate() {
                table.add(row, column, time);
            }
        }
        let start = "Rows under 0.9x of b: short 0.500x\nRows under 0.9x of c: none\n\
            Time lost by a, over the floor's: 4.00x, 1.50x\n";
        assert!(table.summary().starts_with(start), "{}", table.summary());
    }
}

//! The lines under a table: what to look at first.

use crate::contenders::FLOOR;
use crate::options::Suite;
use crate::results::{COMPUTE, Table, figure};

/// A row is listed if the first contender's speed-up over a library is below this.
const SLOW: f64 = 0.9;

impl Table {
    fn floor(&self) -> Option<usize> {
        self.contenders.iter().position(|name| name == FLOOR)
    }

    fn libraries(&self) -> impl Iterator<Item = usize> {
        (0..self.contenders.len()).filter(|&column| Some(column) != self.floor())
    }

    fn slow_rows(&self, column: usize) -> String {
        let slow = self.timed_rows().filter_map(|row| {
            let ratio = row.ratio(column).filter(|&ratio| ratio < SLOW);
            ratio.map(|_| format!("{} {}", row.name, figure(ratio, "x")))
        });
        let slow = slow.reduce(|list, next| format!("{list}, {next}"));
        let (name, slow) = (&self.contenders[column], slow.unwrap_or("none".into()));
        format!("Rows under {SLOW}x of {name}: {slow}\n")
    }

    fn losses(&self, column: usize) -> Option<String> {
        let floor = self.floor().filter(|_| self.suite == Suite::Tasks)?;
        let each = self.timed_rows().map(|row| {
            let (theirs, least) = (row.median(column)?, row.median(floor)?);
            Some(figure(Some(theirs / least), "x"))
        });
        let (name, each) = (&self.contenders[column], each.collect::<Option<Vec<_>>>()?);
        Some(format!(
            "Time lost by {name}, over the floor's: {}\n",
            each.join(", ")
        ))
    }

    /// How much each library slows pure computation, beyond what the floor's run loses.
    fn slowdowns(&self) -> Option<String> {
        let row = self.rows.iter().find(|row| row.name == COMPUTE)?;
        let alone = self
            .floor()
            .map_or(Some(1000.0), |column| row.median(column))?;
        let each = self.libraries().filter_map(|column| {
            let percent = (row.median(column)? / alone - 1.0) * 100.0;
            Some(format!("{} {percent:+.1}%", self.contenders[column]))
        });
        let each = each.collect::<Vec<_>>().join(", ");
        Some(format!("Time added to pure computation: {each}\n"))
    }

    pub fn summary(&self) -> String {
        let others = self.libraries().filter(|&column| column != 0);
        let slow = others.map(|column| self.slow_rows(column));
        let losses = self.libraries().filter_map(|column| self.losses(column));
        slow.chain(losses).chain(self.slowdowns()).collect()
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
            (0..4).for_each(|column| table.add(row, column, times[column]));
        }
        let start = "Rows under 0.9x of b: short 0.500x\nRows under 0.9x of c: none\n\
            Time lost by a, over the floor's: 4.00x, 1.50x\n";
        assert!(table.summary().starts_with(start), "{}", table.summary());
    }
}

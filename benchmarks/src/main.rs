//! Builds the benchmark programs for each contender, runs them in turn, and compares their medians.
//!
//! A contender is a library to time, such as ga-rs or Debian's ARMCI-MPI. A row is one timed operation,
//! and a suite is a set of rows. A table holds one suite's times, with a column for each contender.

#![forbid(unsafe_code)]

mod chart;
mod contenders;
mod launch;
mod options;
mod results;
mod summary;

use clap::Parser;
use options::{Hosts, Options, Suite};
use results::Table;
use std::path::Path;
use std::process::ExitCode;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn compare(options: &Options, suite: Suite, hosts: Hosts) -> Result<Table> {
    let contenders = contenders::build(options, suite, hosts)?;
    let names = contenders.iter().map(|each| each.name.clone()).collect();
    let mut table = Table::new(suite, hosts, names);
    for repeat in 0..options.repeats.get() {
        // Each repeat starts with another contender, so that the order of the runs favours no contender.
        for turn in 0..contenders.len() {
            let column = (repeat + turn) % contenders.len();
            for time in launch::run(&contenders[column], hosts, options)? {
                table.add(&time.row, column, time.microseconds);
            }
            // `--rows` selects no row of this suite.
            if table.is_empty() {
                return Ok(table);
            }
        }
    }
    Ok(table)
}

fn save(path: Option<&Path>, text: &str) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    Ok(std::fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()))?)
}

fn run(options: &Options) -> Result<()> {
    let mut csv = String::from(results::CSV_HEADER);
    // The chart has one column of tables for each number of hosts.
    let mut columns = Vec::new();
    for &hosts in &options.hosts {
        let mut column = Vec::new();
        for &suite in &options.suites {
            if suite == Suite::Tasks && hosts == Hosts::One {
                continue;
            }
            let table = compare(options, suite, hosts)?;
            if !table.is_empty() {
                println!("{}", table.text());
                csv += &table.csv();
                save(options.csv.as_deref(), &csv)?;
                column.push(table);
            }
        }
        columns.push(column);
    }
    if csv == results::CSV_HEADER {
        return Err(format!("no row matches {:?}", options.rows).into());
    }
    save(options.chart.as_deref(), &chart::draw(&columns))
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("benchmarks: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

//! Builds the benchmark programs for each contender, runs them in turn, and compares their medians.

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
        // Each repeat starts with another contender, so that none always follows the same one.
        for turn in 0..contenders.len() {
            let column = (repeat + turn) % contenders.len();
            for (row, microseconds) in launch::run(&contenders[column], hosts, options)? {
                table.add(&row, column, microseconds);
            }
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
    let (mut csv, mut columns) = (String::from(results::CSV_HEADER), Vec::new());
    for &hosts in &options.hosts {
        let mut column = Vec::new();
        for &suite in &options.suites {
            if (suite, hosts) == (Suite::Tasks, Hosts::One) {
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

//! Builds the benchmark programs for each contender, runs them in turn, and compares their medians.

#![forbid(unsafe_code)]

mod contenders;
mod launch;
mod options;
mod results;

use clap::Parser;
use options::{Hosts, Options, Suite};
use results::Table;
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

fn run(options: &Options) -> Result<()> {
    let mut csv = String::from(results::CSV_HEADER);
    let save = |csv: &str| match &options.csv {
        Some(path) => std::fs::write(path, csv).map_err(|e| format!("{}: {e}", path.display())),
        None => Ok(()),
    };
    for &hosts in &options.hosts {
        for &suite in &options.suites {
            let table = compare(options, suite, hosts)?;
            if !table.is_empty() {
                println!("{}", table.text());
                csv += &table.csv();
                save(&csv)?;
            }
        }
    }
    if csv == results::CSV_HEADER {
        return Err(format!("no row matches {:?}", options.rows).into());
    }
    Ok(())
}

fn main() -> ExitCode {
    if let Err(error) = run(&Options::parse()) {
        eprintln!("benchmarks: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

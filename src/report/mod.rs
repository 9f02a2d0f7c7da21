//! `ga-rs report`: from a profile to findings and a page.

#![forbid(unsafe_code)]

mod charts;
mod findings;
mod page;
mod picture;
mod profile;
mod totals;
mod traffic_map;

use crate::{Result, text};
use findings::Finding;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Turn a profile into findings and one HTML page
///
/// Any program that runs on ga-rs writes a profile if GA_RS_PROFILE names a file. The page needs no
/// network. The findings are printed too.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  GA_RS_PROFILE=run.json mpirun -n 4 nwchem job.nw\n  ga-rs report run.json --output run.html"
)]
pub struct Options {
    /// The file that GA_RS_PROFILE named
    profile: PathBuf,
    /// The page to write [default: the profile's name, ending in .html]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the findings and the totals as JSON
    #[arg(long)]
    json: bool,
}

/// What `--json` prints.
#[derive(serde::Serialize)]
struct Summary<'a> {
    findings: &'a [Finding],
    operations: &'a BTreeMap<&'a str, totals::Sum>,
}

fn as_list(findings: &[Finding]) -> String {
    let mut list = String::new();
    for finding in findings {
        list += &format!("- {} {}\n", finding.fact, finding.advice);
    }
    // A finding without advice would end in a space.
    list.replace(" \n", "\n")
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let input = &options.profile;
    let output = options
        .output
        .clone()
        .unwrap_or_else(|| input.with_extension("html"));
    let profile = profile::read(input).map_err(|cause| format!("{}: {cause}", input.display()))?;
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(input) == identity(&output) {
        return Err(format!(
            "the page would replace the profile {}: give another --output",
            input.display()
        ));
    }

    let totals = totals::Totals::of(&profile);
    let findings = findings::find(&profile, &totals);
    let written = fs::write(&output, page::page(&profile, &totals, &findings));
    written.map_err(|error| format!("cannot write {}: {error}", output.display()))?;
    if options.json {
        text::print_json(&Summary {
            findings: &findings,
            operations: &totals.operations,
        })?;
    } else {
        text::print(&as_list(&findings))?;
    }
    eprintln!("ga-rs: wrote {}", output.display());
    Ok(ExitCode::SUCCESS)
}

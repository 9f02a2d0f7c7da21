//! The command line.

use clap::{Parser, ValueEnum};
use std::num::NonZeroUsize;
use std::path::PathBuf;

/// Times ga-rs beside Debian's ARMCI-MPI, the bare hardware and any other installed ARMCI.
///
/// Two ranks run, each pinned with its threads to one core. The MPI is the one behind $MPICC.
#[derive(Parser)]
pub struct Options {
    /// Run on one host, on two pretend hosts that talk TCP over loopback, or both
    #[arg(long, value_delimiter = ',', default_value = "1,2")]
    pub hosts: Vec<Hosts>,

    /// The sets of rows to run
    #[arg(long, value_delimiter = ',', default_value = "armci,tasks,ga")]
    pub suites: Vec<Suite>,

    /// Run only the rows that match one of these shell patterns, such as 'acc_*,rmw'
    ///
    /// The row ga_dgemm_2048 runs only if it is named in full.
    #[arg(long, value_delimiter = ',')]
    pub rows: Vec<String>,

    /// How many times each contender runs
    #[arg(long, default_value = "3")]
    pub repeats: NonZeroUsize,

    /// The time to spend on each row in each run [default: 20 on one host, 50 on two]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub milliseconds: Option<u32>,

    /// Add the ARMCI installed under PREFIX
    ///
    /// A SETTING is VARIABLE=VALUE for its environment, `spare-rank` if it keeps a rank on each host
    /// for itself, or `yield` to let MPI yield while it waits. ComEx's progress ranks want the last
    /// two. A peer runs the GA rows only if PREFIX also holds a Global Arrays, or is a ga-rs.
    ///
    /// The PREFIX `ga-rs` stands for this checkout, as in 'rma=ga-rs,GA_RS_ROUTE=rma'.
    #[arg(long, value_name = "NAME=PREFIX[,SETTING...]", value_parser = parse_peer)]
    pub peer: Vec<Peer>,

    /// Leave out these contenders, such as 'debian,floor'
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub without: Vec<String>,

    /// Also write each row's median, least and greatest time to this file
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,

    /// Also draw the ratios in this SVG file
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Hosts {
    #[value(name = "1")]
    One = 1,
    #[value(name = "2")]
    Two = 2,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Suite {
    /// Single ARMCI operations
    Armci,
    /// The time that a loop of tasks loses to communication, on two hosts only
    Tasks,
    /// Global Arrays' operations
    Ga,
}

/// How a contender is started.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// The names and values of variables.
    pub env: Vec<(String, String)>,
    /// Whether the library keeps one rank of each host for itself.
    pub spare_rank: bool,
    /// Whether MPI yields its core while it waits.
    pub yields: bool,
}

/// A contender that `--peer` adds.
#[derive(Clone)]
pub struct Peer {
    pub name: String,
    /// `None` for this checkout.
    pub prefix: Option<PathBuf>,
    pub settings: Settings,
}

fn parse_peer(text: &str) -> Result<Peer, String> {
    let (name, rest) = text.split_once('=').ok_or("expected NAME=PREFIX")?;
    let plain = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    if name.is_empty() || !name.chars().all(plain) {
        return Err("a name has only letters, digits, '-', '_' and '.'".into());
    }
    let mut words = rest.split(',');
    let prefix = words.next().unwrap_or_default();
    let prefix = if prefix == "ga-rs" {
        None
    } else {
        Some(std::fs::canonicalize(prefix).map_err(|error| format!("{prefix}: {error}"))?)
    };
    let mut settings = Settings::default();
    for word in words {
        if word == "spare-rank" {
            settings.spare_rank = true;
        } else if word == "yield" {
            settings.yields = true;
        } else if let Some((name, value)) = word.split_once('=') {
            settings.env.push((name.into(), value.into()));
        } else if let Some((_, last_value)) = settings.env.last_mut() {
            // A value may hold commas, as in OMPI_MCA_osc=sm,pt2pt.
            *last_value += &format!(",{word}");
        } else {
            return Err(format!("{word} is not spare-rank, yield or VARIABLE=VALUE"));
        }
    }
    Ok(Peer {
        name: name.into(),
        prefix,
        settings,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peer_settings() {
        let peer = parse_peer("pr=/,spare-rank,A=b,c,yield").unwrap();
        let settings = Settings {
            env: vec![("A".into(), "b,c".into())],
            spare_rank: true,
            yields: true,
        };
        assert_eq!(peer.name, "pr");
        assert_eq!(peer.settings, settings);
        assert_eq!(parse_peer("ours=ga-rs,A=b").unwrap().prefix, None);
        for bad in ["pr", "=/", "a/b=/", "pr=/,spare", "pr=/no/such/folder"] {
            assert!(parse_peer(bad).is_err(), "{bad}");
        }
    }
}

//! Every setting, in one table. Each setting is an environment variable.

#![forbid(unsafe_code)]

use crate::mpi::{Comm, report};
use crate::sync::agreement::{Agree, Fault};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::time::Duration;

/// An environment variable that the runtime reads when it starts.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The variable's name.
    pub name: &'static str,
    /// Its choices, separated by `|` with the default first, or else `FILE` or `SECONDS`.
    pub values: &'static str,
    /// What it does, in a sentence.
    pub help: &'static str,
}

/// `docs/settings.md` describes these, and a test compares that page with this table.
const TABLE: [Setting; 10] = [
    Setting {
        name: "GA_RS_ROUTE",
        values: "auto|served|rma",
        help: "How operations reach other nodes.",
    },
    Setting {
        name: "GA_RS_BULK",
        values: "auto|messages|windows|rdma",
        help: "How large puts and gets travel on the served route.",
    },
    Setting {
        name: "GA_RS_DOMAINS",
        values: "host|rank",
        help: "Which ranks ARMCI reports as sharing memory.",
    },
    Setting {
        name: "GA_RS_CHECK",
        values: "0|1",
        help: "Completes operations as late as allowed, and reports misuse.",
    },
    Setting {
        name: "GA_RS_PROFILE",
        values: "FILE",
        help: "Writes a profile to this file when the job ends.",
    },
    Setting {
        name: "GA_RS_WATCHDOG",
        values: "SECONDS",
        help: "Reports each wait that has lasted this long, in place of 120 s.",
    },
    Setting {
        name: "GA_RS_CHANNEL",
        values: "auto|mpi|ucx",
        help: "What carries the messages of the served route.",
    },
    Setting {
        name: "GA_RS_WAKE",
        values: "1|0",
        help: "Wakes the servers of the MPI channel with datagrams.",
    },
    Setting {
        name: "GA_RS_SERVERS",
        values: "auto|rank",
        help: "Which ranks have a server on the served route.",
    },
    Setting {
        name: "GA_RS_VERBOSE",
        values: "0|1",
        help: "Prints the version, the nodes and the plan for the network at the start.",
    },
];

/// Every setting. Local, and needs no MPI.
pub fn settings() -> &'static [Setting] {
    &TABLE
}

/// `GA_RS_ROUTE`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RouteChoice {
    #[default]
    Auto,
    Served,
    Rma,
}

/// `GA_RS_CHANNEL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ChannelChoice {
    #[default]
    Auto,
    Mpi,
    Ucx,
}

/// `GA_RS_BULK`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BulkChoice {
    #[default]
    Auto,
    Messages,
    Windows,
    Rdma,
}

/// `GA_RS_WATCHDOG`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum WatchdogChoice {
    #[default]
    VeryLongWaits,
    After(Duration),
    Off,
}

#[derive(Debug, Default)]
pub(crate) struct Settings {
    pub route: RouteChoice,
    pub channel: ChannelChoice,
    pub bulk: BulkChoice,
    pub wake: bool,
    pub server_per_rank: bool,
    pub domain_per_rank: bool,
    pub check: bool,
    pub verbose: bool,
    pub profile: Option<PathBuf>,
    pub watchdog: WatchdogChoice,
}

/// Each setting's value in its standard spelling, or empty if it is unset, in the order of the table.
type Values = Vec<OsString>;

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

impl Setting {
    /// The standard spelling of a value. Case does not matter. Surrounding spaces, a carriage return and
    /// quotes are ignored, because job scripts often leave them in.
    fn parse(&self, text: &OsStr) -> Result<OsString, String> {
        let text = OsStr::from_bytes(match text.as_bytes().trim_ascii() {
            [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\''] => inside.trim_ascii(),
            bare => bare,
        });
        let name = self.name;
        let word = text.to_string_lossy();
        let is_among = |spellings: [&str; 4]| {
            spellings
                .iter()
                .any(|spelling| spelling.eq_ignore_ascii_case(&word))
        };
        match self.values {
            _ if text.is_empty() => Ok(text.into()),
            "0|1" | "1|0" | "FILE" | "SECONDS" if is_among(["0", "off", "no", "false"]) => {
                Ok("0".into())
            }
            "0|1" | "1|0" if is_among(["1", "on", "yes", "true"]) => Ok("1".into()),
            "FILE" => Ok(text.into()),
            "SECONDS" => seconds(&word)
                .map(|time| time.as_secs_f64().to_string().into())
                .ok_or_else(|| format!("{name}={word:?} is not a number of seconds, such as 60")),
            choices => (choices.split('|'))
                .find(|choice| choice.eq_ignore_ascii_case(&word))
                .map(OsString::from)
                .ok_or_else(|| {
                    let choices = choices.replace('|', ", ");
                    format!("{name}={word:?} is not a choice: use one of {choices}")
                }),
        }
    }

    fn read(&self) -> Result<OsString, String> {
        self.parse(&std::env::var_os(self.name).unwrap_or_default())
    }
}

/// The error is a warning about each variable that looks like a setting but is not one.
fn check_names() -> Result<(), String> {
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let unknown: Vec<_> = names
        .filter(|name| name.to_ascii_uppercase().starts_with("GA_RS_"))
        .filter(|name| TABLE.iter().all(|setting| setting.name != name))
        .map(|name| format!("{name} is not a setting, and has no effect."))
        .collect();
    if unknown.is_empty() {
        return Ok(());
    }
    let unknown = unknown.join(" ");
    let known = TABLE.map(|setting| setting.name).join(", ");
    Err(format!("{unknown} The settings are {known}."))
}

/// Fails if this rank has set a variable to another value than the one in `agreed`.
fn check_no_clash(agreed: &Values, mine: &Values) -> Result<(), String> {
    for (setting, (agreed, mine)) in TABLE.iter().zip(agreed.iter().zip(mine)) {
        if !mine.is_empty() && agreed != mine {
            return Err(format!(
                "{} is {} on one rank and {} on another: give all the same",
                setting.name,
                agreed.display(),
                mine.display()
            ));
        }
    }
    Ok(())
}

impl Settings {
    /// Collective. Launchers often pass a variable to some hosts only, so a variable that any rank has set
    /// holds for all ranks.
    pub fn agreed(mut comm: Comm) -> Result<Settings, Fault> {
        if let Err((first, warning)) = comm.agree(check_names())
            && first == comm.me()
        {
            report(warning);
        }
        let mine = comm.agree(local_values())?;
        let mut agreed = Values::new();
        for value in &mine {
            let given = (!value.is_empty()).then(|| value.as_bytes().to_vec());
            let first_given = comm.first(given).map(|first| first.bytes);
            agreed.push(OsString::from_vec(first_given.unwrap_or_default()));
        }
        comm.agree(check_no_clash(&agreed, &mine))?;
        Ok(Settings::of(&agreed))
    }

    /// This rank's own settings, for use before the ranks can agree through MPI.
    pub fn local() -> Result<Settings, String> {
        local_values().map(|values| Settings::of(&values))
    }

    fn of(values: &Values) -> Settings {
        let value = |name| {
            let index = TABLE.iter().position(|setting| setting.name == name);
            &values[index.expect("a name in the table")]
        };
        let word = |name| value(name).to_str().unwrap_or_default();
        let profile = Some(value("GA_RS_PROFILE")).filter(|path| !path.is_empty() && *path != "0");
        Settings {
            route: match word("GA_RS_ROUTE") {
                "served" => RouteChoice::Served,
                "rma" => RouteChoice::Rma,
                _ => RouteChoice::Auto,
            },
            channel: match word("GA_RS_CHANNEL") {
                "mpi" => ChannelChoice::Mpi,
                "ucx" => ChannelChoice::Ucx,
                _ => ChannelChoice::Auto,
            },
            bulk: match word("GA_RS_BULK") {
                "messages" => BulkChoice::Messages,
                "windows" => BulkChoice::Windows,
                "rdma" => BulkChoice::Rdma,
                _ => BulkChoice::Auto,
            },
            wake: word("GA_RS_WAKE") != "0",
            server_per_rank: word("GA_RS_SERVERS") == "rank",
            domain_per_rank: word("GA_RS_DOMAINS") == "rank",
            check: word("GA_RS_CHECK") == "1",
            verbose: word("GA_RS_VERBOSE") == "1",
            profile: profile.map(PathBuf::from),
            watchdog: match seconds(word("GA_RS_WATCHDOG")) {
                None => WatchdogChoice::VeryLongWaits,
                Some(Duration::ZERO) => WatchdogChoice::Off,
                Some(patience) => WatchdogChoice::After(patience),
            },
        }
    }
}

fn local_values() -> Result<Values, String> {
    TABLE.iter().map(Setting::read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(name: &str, text: &str) -> Result<OsString, String> {
        let setting = TABLE.iter().find(|setting| setting.name == name);
        setting.unwrap().parse(text.as_ref())
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        for text in ["rma", "RMA", " rma\r", "\"rma\"", "'Rma'\n"] {
            assert_eq!(parse("GA_RS_ROUTE", text), Ok("rma".into()), "{text:?}");
        }
        assert_eq!(parse("GA_RS_ROUTE", " "), Ok("".into()));
        assert_eq!(
            parse("GA_RS_ROUTE", "serve").unwrap_err(),
            "GA_RS_ROUTE=\"serve\" is not a choice: use one of auto, served, rma"
        );
        assert_eq!(
            parse("GA_RS_PROFILE", "'My Run.json'\r"),
            Ok("My Run.json".into())
        );
        for (name, text) in [
            ("GA_RS_CHECK", "OFF"),
            ("GA_RS_CHECK", "no"),
            ("GA_RS_PROFILE", "0"),
            ("GA_RS_PROFILE", "false"),
            ("GA_RS_WATCHDOG", "off"),
        ] {
            assert_eq!(parse(name, text), Ok("0".into()), "{text:?}");
        }
        assert_eq!(parse("GA_RS_CHECK", "True"), Ok("1".into()));
        assert_eq!(parse("GA_RS_WATCHDOG", " 060.0 "), Ok("60".into()));
        for text in ["-1", "inf", "NaN", "60s", "1,5", "1e300"] {
            assert!(
                parse("GA_RS_WATCHDOG", text)
                    .unwrap_err()
                    .contains("number of seconds")
            );
        }
    }

    #[test]
    fn any_bytes_are_refused_or_get_a_spelling_that_reads_back() {
        let pieces =
            b"auto|rma|RMA|1|0|.5|e9|-|\"|'| |\r\n|\xff|\xc3\xa9".split(|&byte| byte == b'|');
        let pieces: Vec<_> = pieces.collect();
        for number in 0..pieces.len().pow(4) {
            let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
            let text = OsString::from_vec([0, 1, 2, 3].map(piece).concat());
            for setting in TABLE.iter().filter(|setting| setting.values != "FILE") {
                match setting.parse(&text) {
                    Ok(value) => assert_eq!(setting.parse(&value), Ok(value)),
                    Err(cause) => assert!(cause.starts_with(setting.name)),
                }
            }
        }
    }

    #[test]
    fn the_manual_lists_every_setting() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
        let manual = std::fs::read_to_string(path).unwrap();
        for Setting { name, values, .. } in TABLE {
            for value in values.split('|') {
                let entry = format!("`{name}={value}`");
                assert!(manual.contains(&entry), "{entry}");
            }
        }
    }
}

//! How a job reaches other hosts: a pure function of its settings and of facts that all ranks agree on.

#![forbid(unsafe_code)]

use crate::settings::{BulkChoice, ChannelChoice, RouteChoice, Settings};

/// The route and the channel. `rdma` and `windows` say whether some transfers take that direct path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Plan {
    ServedOverUcx { rdma: bool },
    ServedOverMpi { windows: bool },
    Rma,
    ServedWithoutThread,
}

/// How UCX reaches the other hosts. The variants go from worst to best. Where hosts differ, the
/// job's path is the worst of their paths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum UcxPath {
    Other,
    Tcp,
    Rdma,
}

/// A test that is made only if the plan depends on its outcome, since it loads UCX or makes a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    Ucx,
    Windows,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// Whether MPI has loaded UCX on every rank.
    pub mpi_loaded_ucx: bool,
    /// Whether every rank has `MPI_THREAD_MULTIPLE`.
    pub thread_multiple: bool,
    /// Whether any host has a card for RDMA, Slingshot or EFA.
    pub any_card: bool,
    /// Whether any host has ranks that cannot share memory, or cannot see each other's processes.
    pub any_isolated: bool,
    /// The outcome of [`Check::Ucx`], once that check has been made.
    pub ucx: Option<Result<UcxPath, String>>,
    /// The outcome of [`Check::Windows`], once that check has been made.
    pub windows: Option<Result<(), String>>,
}

#[derive(Debug)]
pub(super) struct Decision {
    pub plan: Plan,
    pub reason: String,
    /// Each earlier row, and why it does not apply.
    pub passed_over: Vec<String>,
}

#[derive(Debug)]
pub(super) enum Undecided {
    /// The caller must make this check, add its outcome to the facts, and ask again.
    Needs(Check),
    /// No row suits the settings, for these reasons.
    Impossible(String),
}

/// What a row requires. The `Allowed` needs are met unless the settings rule the row out.
#[derive(Clone, Copy)]
enum Need {
    ServedAllowed,
    /// Unless the settings ask for the `rma` route, this also requires that no rank is isolated.
    RmaAllowed,
    UcxAllowed,
    MpiAllowed,
    Card,
    NoCard,
    MpiLoadedUcx,
    /// UCX reaches the other hosts by this path, or by any path for `None`.
    UcxReaches(Option<UcxPath>),
    ThreadMultiple,
    /// MPI's windows work across hosts.
    Windows,
    /// MPI's windows work across hosts, if `GA_RS_BULK=windows` asks for them.
    WindowsIfAsked,
    /// `GA_RS_BULK` does not ask for windows.
    WindowsNotAsked,
}

/// A plan, and the conditions under which a job takes it.
struct Row {
    /// What the user is told when the row is passed over.
    name: &'static str,
    /// What the user is told when the row is taken.
    reason: &'static str,
    /// They are tested in order, so a check is made only if the needs before it are met.
    needs: &'static [Need],
    plan: fn(BulkChoice) -> Plan,
}

/// The job takes the first row that applies.
#[rustfmt::skip]
const ROWS: [Row; 6] = {
    use Need::*;
    [
        Row {
            name: "UCX on an RDMA network",
            reason: "MPI has loaded UCX, which reaches the other hosts by RDMA",
            needs: &[ServedAllowed, UcxAllowed, Card, MpiLoadedUcx, UcxReaches(Some(UcxPath::Rdma))],
            plan: |bulk| Plan::ServedOverUcx { rdma: bulk != BulkChoice::Messages },
        },
        Row {
            name: "UCX on TCP",
            reason: "no host has a faster network, and UCX reaches the other hosts by TCP",
            needs: &[ServedAllowed, UcxAllowed, NoCard, UcxReaches(Some(UcxPath::Tcp))],
            plan: |bulk| Plan::ServedOverUcx { rdma: bulk == BulkChoice::Rdma },
        },
        Row {
            name: "MPI's messages",
            reason: "MPI grants MPI_THREAD_MULTIPLE",
            needs: &[ServedAllowed, MpiAllowed, ThreadMultiple, WindowsIfAsked],
            plan: |bulk| Plan::ServedOverMpi { windows: bulk == BulkChoice::Windows },
        },
        Row {
            name: "UCX on any network",
            reason: "UCX reaches the other hosts",
            needs: &[ServedAllowed, UcxAllowed, UcxReaches(None)],
            plan: |bulk| Plan::ServedOverUcx { rdma: bulk == BulkChoice::Rdma },
        },
        Row {
            name: "MPI's windows",
            reason: "windows work across hosts",
            needs: &[RmaAllowed, Windows],
            plan: |_| Plan::Rma,
        },
        Row {
            name: "MPI's messages with no thread",
            reason: "nothing else works",
            needs: &[ServedAllowed, MpiAllowed, WindowsNotAsked],
            plan: |_| Plan::ServedWithoutThread,
        },
    ]
};

/// Why the need is not met, or `None` if it is met. Fails with the check that must be made to find out.
fn obstacle(need: Need, settings: &Settings, facts: &Facts) -> Result<Option<String>, Check> {
    let Settings {
        route,
        channel,
        bulk,
        ..
    } = *settings;
    let when = |is_so: bool, cause: &str| is_so.then(|| cause.to_string());
    let same_as = |need| obstacle(need, settings, facts);
    Ok(match need {
        Need::ServedAllowed => when(route == RouteChoice::Rma, "GA_RS_ROUTE=rma"),
        Need::RmaAllowed => match route {
            RouteChoice::Rma => None,
            RouteChoice::Served => Some("GA_RS_ROUTE=served".into()),
            // Open MPI 5 crashes in making a window across PID namespaces.
            RouteChoice::Auto => same_as(Need::MpiAllowed)?.or(when(
                facts.any_isolated,
                "windows are not safe between a host's isolated ranks",
            )),
        },
        // Windows may move only while their target calls MPI, which a helper on UCX never does.
        Need::UcxAllowed => when(channel == ChannelChoice::Mpi, "GA_RS_CHANNEL=mpi")
            .or(when(bulk == BulkChoice::Windows, "GA_RS_BULK=windows")),
        Need::MpiAllowed => when(channel == ChannelChoice::Ucx, "GA_RS_CHANNEL=ucx")
            .or(when(bulk == BulkChoice::Rdma, "GA_RS_BULK=rdma")),
        Need::Card => when(!facts.any_card, "no host has a card for RDMA"),
        Need::NoCard => when(
            facts.any_card,
            "a host has a card for RDMA, Slingshot or EFA",
        ),
        Need::MpiLoadedUcx => when(!facts.mpi_loaded_ucx, "MPI has not loaded UCX"),
        Need::UcxReaches(wanted) => match facts.ucx.as_ref().ok_or(Check::Ucx)? {
            Err(cause) => Some(format!("UCX cannot be used ({cause})")),
            Ok(path) if wanted.is_none_or(|wanted| wanted == *path) => None,
            Ok(UcxPath::Rdma) => Some("UCX takes an RDMA transport".into()),
            Ok(UcxPath::Tcp) => Some("UCX takes TCP".into()),
            Ok(UcxPath::Other) => Some("UCX takes neither TCP nor an RDMA transport".into()),
        },
        Need::ThreadMultiple => when(!facts.thread_multiple, "MPI runs below MPI_THREAD_MULTIPLE"),
        Need::Windows => match facts.windows.as_ref().ok_or(Check::Windows)? {
            Err(cause) => Some(format!("windows do not work across hosts here ({cause})")),
            Ok(()) => None,
        },
        Need::WindowsIfAsked if bulk == BulkChoice::Windows => same_as(Need::Windows)?,
        Need::WindowsIfAsked => None,
        Need::WindowsNotAsked => when(bulk == BulkChoice::Windows, "GA_RS_BULK=windows"),
    })
}

impl Plan {
    fn describe(self) -> &'static str {
        match self {
            Plan::ServedOverUcx { rdma: true } => "over UCX, with RDMA for gets and large puts",
            Plan::ServedOverUcx { rdma: false } => "over UCX, with messages only",
            Plan::ServedOverMpi { windows: true } => "over MPI, with windows for large transfers",
            Plan::ServedOverMpi { windows: false } => "over MPI, with messages only",
            Plan::Rma => "through MPI's windows, with no thread",
            Plan::ServedWithoutThread => "over MPI, with no thread",
        }
    }
}

/// Why the row's first unmet need is not met, or `None` if the row applies.
fn first_obstacle(row: &Row, settings: &Settings, facts: &Facts) -> Result<Option<String>, Check> {
    for &need in row.needs {
        if let Some(cause) = obstacle(need, settings, facts)? {
            return Ok(Some(cause));
        }
    }
    Ok(None)
}

/// Finds the first row that applies.
pub(super) fn decide(settings: &Settings, facts: &Facts) -> Result<Decision, Undecided> {
    let mut passed_over = Vec::new();
    for row in &ROWS {
        match first_obstacle(row, settings, facts).map_err(Undecided::Needs)? {
            Some(cause) => passed_over.push(format!("{}: {cause}", row.name)),
            None => {
                let plan = (row.plan)(settings.bulk);
                return Ok(Decision {
                    plan,
                    reason: format!("{}, as {}", plan.describe(), row.reason),
                    passed_over,
                });
            }
        }
    }
    Err(Undecided::Impossible(passed_over.join("; ")))
}

#[cfg(test)]
mod tests;

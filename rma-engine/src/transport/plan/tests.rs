//! The plan for each kind of machine, and the checks that it takes to get there.

use super::*;
use Plan::*;

const UCX_RDMA: Plan = ServedOverUcx { rdma: true };
const UCX: Plan = ServedOverUcx { rdma: false };
const MPI: Plan = ServedOverMpi { windows: false };

struct Outcome {
    decision: Result<Decision, String>,
    /// The checks that the plan asked for, in order, with spaces between them.
    checks: String,
}

/// The first choice whose word is among `words`, or else the default.
fn choose<T: Default + Copy>(words: &str, choices: &[(&str, T)]) -> T {
    let given = choices.iter().find(|(word, _)| words.contains(word));
    given.map_or(T::default(), |&(_, choice)| choice)
}

fn settings_from(words: &str) -> Settings {
    Settings {
        route: choose(
            words,
            &[
                ("ROUTE=rma", RouteChoice::Rma),
                ("ROUTE=served", RouteChoice::Served),
            ],
        ),
        channel: choose(
            words,
            &[
                ("CHANNEL=mpi", ChannelChoice::Mpi),
                ("CHANNEL=ucx", ChannelChoice::Ucx),
            ],
        ),
        bulk: choose(
            words,
            &[
                ("BULK=messages", BulkChoice::Messages),
                ("BULK=windows", BulkChoice::Windows),
                ("BULK=rdma", BulkChoice::Rdma),
            ],
        ),
        ..Settings::default()
    }
}

/// Decides for the machine and the settings that `words` describe.
///
/// `NAME=value` is a setting. `loaded`, `multiple`, `card` and `isolated` each make a fact true.
/// `ucx-PATH` and `windows` each make a check pass.
fn run(words: &str) -> Outcome {
    let has = |word| words.split(' ').any(|given| given == word);
    let settings = settings_from(words);
    let paths = [
        ("ucx-rdma", Some(UcxPath::Rdma)),
        ("ucx-tcp", Some(UcxPath::Tcp)),
        ("ucx-other", Some(UcxPath::Other)),
    ];
    let mut facts = Facts {
        mpi_loaded_ucx: has("loaded"),
        thread_multiple: has("multiple"),
        any_card: has("card"),
        any_isolated: has("isolated"),
        ..Facts::default()
    };
    let mut checks = Vec::new();
    let decision = loop {
        match decide(&settings, &facts) {
            Err(Undecided::Needs(Check::Ucx)) => {
                checks.push("ucx");
                facts.ucx = Some(choose(words, &paths).ok_or("not installed".into()));
            }
            Err(Undecided::Needs(Check::Windows)) => {
                checks.push("windows");
                facts.windows = Some(has("windows").then_some(()).ok_or("refused".into()));
            }
            Err(Undecided::Impossible(causes)) => break Err(causes),
            Ok(decision) => break Ok(decision),
        }
    };
    Outcome {
        decision,
        checks: checks.join(" "),
    }
}

#[test]
#[rustfmt::skip]
fn each_machine_takes_the_first_row_that_applies() {
    for (machine, plan, rows_passed_over, checks) in [
        // InfiniBand, where MPI uses UCX.
        ("card loaded ucx-rdma multiple windows", UCX_RDMA, 0, "ucx"),
        ("card loaded ucx-rdma", UCX_RDMA, 0, "ucx"),
        // Ethernet.
        ("ucx-tcp multiple", UCX, 1, "ucx"),
        ("loaded ucx-tcp", UCX, 1, "ucx"),
        ("multiple windows", MPI, 2, "ucx"),
        // Slingshot, or InfiniBand through libfabric. UCX is not even loaded.
        ("card ucx-tcp multiple windows", MPI, 2, ""),
        ("card ucx-rdma multiple", MPI, 2, ""),
        ("card ucx-rdma windows", UCX, 3, "ucx"),
        // EFA, whose transport in UCX cannot wake a thread.
        ("card loaded ucx-tcp multiple", MPI, 2, "ucx"),
        ("card loaded ucx-tcp windows", UCX, 3, "ucx"),
        ("ucx-other", UCX, 3, "ucx"),
        // Neither UCX nor threads.
        ("card windows", Rma, 4, "ucx windows"),
        ("windows isolated", ServedWithoutThread, 5, "ucx"),
        ("", ServedWithoutThread, 5, "ucx windows"),
        // Settings.
        ("card loaded ucx-rdma multiple windows ROUTE=rma", Rma, 4, "windows"),
        ("windows isolated ROUTE=rma CHANNEL=ucx", Rma, 4, "windows"),
        ("windows ROUTE=served", ServedWithoutThread, 5, "ucx"),
        ("card loaded ucx-rdma multiple windows CHANNEL=mpi", MPI, 2, ""),
        ("ucx-tcp windows CHANNEL=mpi", Rma, 4, "windows"),
        ("card ucx-rdma multiple CHANNEL=ucx", UCX, 3, "ucx"),
        ("card loaded ucx-rdma BULK=messages", UCX, 0, "ucx"),
        ("ucx-tcp multiple BULK=rdma", UCX_RDMA, 1, "ucx"),
        ("ucx-tcp multiple windows BULK=windows", ServedOverMpi { windows: true }, 2, "windows"),
    ] {
        let outcome = run(machine);
        let decision = outcome.decision.unwrap();
        assert_eq!(decision.plan, plan, "{machine}");
        assert_eq!(decision.passed_over.len(), rows_passed_over, "{machine}");
        assert_eq!(outcome.checks, checks, "{machine}");
    }
}

#[test]
fn settings_that_cannot_be_met_are_refused_with_the_cause() {
    for (machine, cause) in [
        (
            "multiple windows CHANNEL=ucx",
            "UCX cannot be used (not installed)",
        ),
        (
            "ucx-tcp multiple ROUTE=rma",
            "windows do not work across hosts here (refused)",
        ),
        (
            "ucx-tcp multiple BULK=windows",
            "windows do not work across hosts here (refused)",
        ),
        ("ucx-tcp multiple CHANNEL=mpi BULK=rdma", "GA_RS_BULK=rdma"),
    ] {
        let causes = run(machine).decision.unwrap_err();
        assert!(causes.contains(cause), "{machine}: {causes}");
    }
}

#[test]
fn each_row_that_is_passed_over_has_its_reason() {
    let decision = run("card loaded ucx-tcp").decision.unwrap();
    let expected = [
        "UCX on an RDMA network: UCX takes TCP",
        "UCX on TCP: a host has a card for RDMA, Slingshot or EFA",
        "MPI's messages: MPI runs below MPI_THREAD_MULTIPLE",
    ];
    assert_eq!(decision.passed_over, expected);
    assert_eq!(
        decision.reason,
        "over UCX, with messages only, as UCX reaches the other hosts"
    );
}

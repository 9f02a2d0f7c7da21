//! Finding the facts that the plan depends on, and opening the transport that it names.

#![forbid(unsafe_code)]

use super::am::check_ucx;
use super::interface::{Opened, Startup};
use super::plan::{Check, Decision, Facts, Plan, Undecided, decide};
use super::{mpi_rma, served};
use crate::Rank;
use crate::mpi::report;
use crate::settings::RouteChoice;
use crate::sync::agreement::{Agree, Fault};
use crate::sys::{cards, ucx};

/// The job's transport, and why it was chosen.
pub(super) struct Selected {
    pub opened: Opened,
    pub decision: Decision,
}

/// Collective.
pub(super) fn select(startup: Startup) -> Result<Selected, Fault> {
    let mut facts = facts_without_checks(startup);
    let on_rank = |(rank, cause): Fault| format!("rank {rank}: {cause}");
    // What the checks leave behind, for opening the transport.
    let mut ucx_ends = None;
    let mut abilities = None;
    // Each round either decides, or makes the check that the plan asks for next.
    let decision = loop {
        match decide(startup.settings, &facts) {
            Ok(decision) => break decision,
            Err(Undecided::Needs(Check::Ucx)) => match check_ucx(startup) {
                Ok(checked) => {
                    ucx_ends = Some(checked.ends);
                    facts.ucx = Some(Ok(checked.path));
                }
                Err(fault) => facts.ucx = Some(Err(on_rank(fault))),
            },
            Err(Undecided::Needs(Check::Windows)) => match mpi_rma::self_test(startup) {
                Ok(found) => {
                    abilities = Some(found);
                    facts.windows = Some(Ok(()));
                }
                Err(fault) => facts.windows = Some(Err(on_rank(fault))),
            },
            Err(Undecided::Impossible(causes)) => {
                let remedy = "Unset them. Open MPI 4 has windows over TCP only with GA_RS_ROUTE=rma \
                              and OMPI_MCA_osc=sm,pt2pt on every rank.";
                return Err((
                    0,
                    format!("no transport suits the settings. {causes}. {remedy}"),
                ));
            }
        }
    };
    let opened = match decision.plan {
        Plan::ServedOverUcx { rdma } => served::over_ucx(startup, ucx_ends.expect("checked"), rdma),
        Plan::ServedOverMpi { windows: true } => served::over_mpi(startup, abilities),
        Plan::ServedOverMpi { windows: false } => served::over_mpi(startup, None),
        Plan::Rma => mpi_rma::open(startup, abilities.expect("checked")),
        Plan::ServedWithoutThread => served::without_thread(startup),
    };
    // A user who asked for the `rma` route has chosen to do without a thread, and needs no notice.
    let asked_for_rma = startup.settings.route == RouteChoice::Rma;
    if !opened.traits.has_thread && !asked_for_rma && startup.comm.rank() == Rank(0) {
        report(format_args!(
            "progress is not guaranteed: an operation may wait until its target calls this library. \
             A helper thread needs UCX or MPI_THREAD_MULTIPLE. Ask MPI_Init_thread for that level, or with \
             plain MPI_Init under Open MPI, set OMPI_MPI_THREAD_LEVEL=3. {}.",
            decision.passed_over.join("; ")
        ));
    }
    Ok(Selected { opened, decision })
}

/// Collective. The facts that can be found without loading UCX or making a window.
fn facts_without_checks(startup: Startup) -> Facts {
    let mut comm = startup.comm;
    let mut on_every_rank = |is_so: bool| comm.minimum(is_so.into()) == 1;
    let mpi_loaded_ucx = on_every_rank(ucx::was_loaded_by_others());
    let no_card = on_every_rank(!cards::any());
    Facts {
        mpi_loaded_ucx,
        thread_multiple: startup.thread_multiple,
        any_card: !no_card,
        any_isolated: startup.memory.node.machine.any_isolated,
        ..Facts::default()
    }
}

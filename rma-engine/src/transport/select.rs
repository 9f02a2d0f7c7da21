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

/// Collective.
pub(super) fn select(startup: Startup) -> Result<(Opened, Decision), Fault> {
    let mut comm = startup.comm;
    let mut facts = Facts {
        mpi_loaded_ucx: comm.minimum(ucx::was_loaded_by_others().into()) == 1,
        thread_multiple: startup.thread_multiple,
        any_card: comm.minimum((!cards::any()).into()) == 0,
        any_isolated: startup.memory.node.machine.any_isolated,
        ..Facts::default()
    };
    let on_rank = |(rank, cause): Fault| format!("rank {rank}: {cause}");
    let mut ucx_ends = None;
    let mut abilities = None;
    let decision = loop {
        match decide(startup.settings, &facts) {
            Ok(decision) => break decision,
            Err(Undecided::Needs(Check::Ucx)) => {
                let checked = check_ucx(startup).map_err(on_rank);
                facts.ucx = Some(checked.map(|(ends, path)| {
                    ucx_ends = Some(ends);
                    path
                }));
            }
            Err(Undecided::Needs(Check::Windows)) => {
                let checked = mpi_rma::self_test(startup).map_err(on_rank);
                facts.windows = Some(checked.map(|found| abilities = Some(found)));
            }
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
        Plan::ServedOverMpi { windows } => served::over_mpi(startup, abilities.filter(|_| windows)),
        Plan::Rma => mpi_rma::open(startup, abilities.expect("checked")),
        Plan::ServedWithoutThread => served::without_thread(startup),
    };
    let was_asked_for = startup.settings.route == RouteChoice::Rma;
    if !opened.traits.has_thread && !was_asked_for && comm.rank() == Rank(0) {
        report(format_args!(
            "progress is not guaranteed: an operation may wait until its target calls this library. \
             A helper thread needs UCX or MPI_THREAD_MULTIPLE. Ask MPI_Init_thread for that level, or with \
             plain MPI_Init under Open MPI, set OMPI_MPI_THREAD_LEVEL=3. {}.",
            decision.passed_over.join("; ")
        ));
    }
    Ok((opened, decision))
}

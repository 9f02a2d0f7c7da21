//! Which thread level to ask of MPI. This runs before MPI starts, and loads nothing.

#![forbid(unsafe_code)]

use crate::settings::{BulkChoice, ChannelChoice, RouteChoice, Settings};
use crate::sys::{cards, ucx};
use rma_window::raw::Limits;
use std::path::Path;

/// Whether to ask MPI for `MPI_THREAD_MULTIPLE`. Local, and called before MPI starts.
///
/// Whoever starts MPI should ask for that level exactly then. The `rma` route is better off without,
/// since some MPIs refuse windows under it. And where UCX was built without threads, Open MPI would
/// answer by dropping UCX, while the engine's own UCX channel needs no such level.
pub fn wants_helper_thread() -> bool {
    Settings::local().is_ok_and(|settings| {
        let needs_mpi_channel =
            settings.channel == ChannelChoice::Mpi || settings.bulk == BulkChoice::Windows;
        settings.route != RouteChoice::Rma && (needs_mpi_channel || !mpi_may_lose_ucx())
    })
}

/// Only a UCX that is loaded already is asked for its threads. Another copy might not be Open MPI's.
fn mpi_may_lose_ucx() -> bool {
    let layers = std::env::var("OMPI_MCA_pml").unwrap_or_default();
    let may_use_ucx = || match (layers.starts_with('^'), layers.contains("ucx")) {
        (false, true) => true,
        (true, true) => false,
        (excludes, false) => {
            (excludes || layers.is_empty()) && cards::any_suits_ucx() && has_ucx_layer()
        }
    };
    Limits::of_this_mpi().threads_need_ucx_threads
        && may_use_ucx()
        && !ucx::is_known_to_have_threads()
}

/// Whether Open MPI is linked to UCX, or has that layer as a plug-in: in its own place, or in Debian's.
fn has_ucx_layer() -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let line = maps.lines().find(|line| line.contains("/libmpi.so"));
    let folder = line.and_then(|line| Path::new(&line[line.find('/')?..]).parent());
    let has_plug_in =
        |place| folder.is_some_and(|folder| folder.join(place).join("mca_pml_ucx.so").exists());
    ucx::was_loaded_by_others()
        || ["openmpi", "openmpi/lib/openmpi3"]
            .into_iter()
            .any(has_plug_in)
}

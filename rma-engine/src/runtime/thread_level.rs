//! Which thread level to ask of MPI. This runs before MPI starts, and loads nothing.

#![forbid(unsafe_code)]

use crate::settings::{BulkChoice, ChannelChoice, RouteChoice, Settings};
use crate::sys::{cards, ucx};
use rma_window::raw::Limits;
use std::path::Path;

/// Whether to ask MPI for `MPI_THREAD_MULTIPLE`. Local, and called before MPI starts.
///
/// Whoever starts MPI should ask for that level if this returns true, and not otherwise. It returns
/// false in two cases:
///
/// - The route is `rma`. Some MPIs refuse to make windows under that level.
/// - Open MPI may use a UCX that was built without threads, and would drop UCX under that level. The
///   engine's own UCX channel does not need the level, so this case applies unless the settings ask for
///   MPI's channel or windows.
pub fn wants_helper_thread() -> bool {
    Settings::local().is_ok_and(|settings| {
        let needs_mpi_channel =
            settings.channel == ChannelChoice::Mpi || settings.bulk == BulkChoice::Windows;
        settings.route != RouteChoice::Rma && (needs_mpi_channel || !mpi_may_lose_ucx())
    })
}

/// Whether `MPI_THREAD_MULTIPLE` might make Open MPI stop using UCX.
///
/// Only a UCX that is loaded already is asked whether it has threads, because a copy that the engine
/// loaded might not be the copy that Open MPI uses.
fn mpi_may_lose_ucx() -> bool {
    Limits::of_this_mpi().threads_need_ucx_threads
        && mpi_may_use_ucx()
        && !ucx::is_known_to_have_threads()
}

/// Whether Open MPI may choose UCX as its messaging layer.
fn mpi_may_use_ucx() -> bool {
    // The variable lists the layers to use, or after `^` the layers to avoid.
    let layers = std::env::var("OMPI_MCA_pml").unwrap_or_default();
    let lists_layers_to_avoid = layers.starts_with('^');
    if layers.contains("ucx") {
        return !lists_layers_to_avoid;
    }
    let is_free_to_choose = lists_layers_to_avoid || layers.is_empty();
    is_free_to_choose && cards::any_suits_ucx() && has_ucx_layer()
}

/// Whether Open MPI is linked to UCX, or has a plug-in for UCX in its usual folder or in Debian's.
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

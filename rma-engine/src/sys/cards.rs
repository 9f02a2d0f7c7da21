//! The machine's cards for fast networks, as Linux lists them.

#![forbid(unsafe_code)]

use std::path::PathBuf;

/// The drivers of Amazon's EFA, Omni-Path, TrueScale and usNIC, which MPIs use without UCX.
const OTHER_DRIVERS: [&str; 4] = ["efa", "hfi1", "ib_qib", "usnic_verbs"];

fn of_class(class: &str) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(format!("/sys/class/{class}"));
    entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

/// Whether there is a card for RDMA, EFA or Slingshot.
pub fn any() -> bool {
    of_class("infiniband")
        .chain(of_class("cxi"))
        .next()
        .is_some()
}

/// Whether there is a card that an MPI may use through UCX.
pub fn any_suits_ucx() -> bool {
    of_class("infiniband").any(|card| {
        let driver = card.join("device/driver").read_link().unwrap_or_default();
        !OTHER_DRIVERS.iter().any(|other| driver.ends_with(other))
    })
}

//! The known bugs of MPIs: which of them affect a window, and errors for calls that cannot avoid one.

use crate::datatype::{Datatype, Op};
use crate::error::{Error, Result};
use crate::{Flavor, shim};
use mpi::Rank;
use std::ops::Range;
use std::sync::OnceLock;

/// What a user of the unchecked layer must stay within, to keep clear of this MPI's bugs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most unfinished requests. Open MPI 5 over UCX aborts at the 255th (ompi#14192).
    pub requests: usize,
    /// The most blocks in one indexed datatype. MPICH 5 over UCX overflows a header at about 450
    /// (mpich#7886).
    pub indexed_blocks: usize,
    /// Whether an accumulate may have an indexed datatype at its target. Open MPI's UCX component
    /// crashes in those (ompi#14175).
    pub indexed_accumulates: bool,
    /// Whether asking for `MPI_THREAD_MULTIPLE` costs the use of a UCX that was built without threads
    /// (ompi#7768). This field is valid even before MPI starts.
    pub threads_need_ucx_threads: bool,
    /// Whether `MPI_Finalize` turns MPI's own locks off before it deletes the attributes of
    /// `MPI_COMM_SELF`, as that of MPICH 4.0 does.
    pub finalize_stops_locking: bool,
    /// Whether a receive from any source can miss its message for ever between hosts, as in MPICH 5.
    /// A matched probe does not. The versions after 4.0 have not been tried, so they count too.
    pub loses_any_source: bool,
}

impl Limits {
    /// The limits of the MPI that is running. Not collective.
    pub fn of_this_mpi() -> Limits {
        // If Open MPI is a shared library and can use UCX, it has loaded UCX by this point. So UCX is
        // ruled out only if this process maps the one and not the other.
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let lacks_ucx = maps.contains("/libmpi.so") && !maps.contains("/libucp.so");
        let indexed_accumulates = shim::OPEN_MPI == 0 || lacks_ucx;
        Limits {
            requests: 120,
            indexed_blocks: 256,
            indexed_accumulates,
            finalize_stops_locking: shim::OPEN_MPI == 0,
            loses_any_source: shim::MPICH > shim::MPICH_4_0,
            threads_need_ucx_threads: shim::OPEN_MPI != 0,
        }
    }
}

/// The groups of predefined types that the bugs tell apart.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Unsigned,
    Complex,
    /// A value and an index with padding after them: `MPI_LONG_INT` or `MPI_DOUBLE_INT`.
    PaddedPair,
    Other,
}

/// The bugs that affect one window.
#[derive(Default)]
pub(crate) struct Bugs {
    /// Open MPI's `rdma` component serves the window.
    pub rdma: bool,
    /// The targets whose memory the `rdma` component maps. It updates them without its transport.
    mapped: Range<Rank>,
    /// The `rdma` component gives short accumulates to its transport's atomics, which get some
    /// operations wrong.
    broken_atomics: bool,
    /// All members are on one host.
    one_host: bool,
    /// Accumulates of a [`Class::PaddedPair`] go wrong.
    broken_padded_pairs: bool,
    /// `MPI_MAX` and `MPI_MIN` compare unsigned integers as signed.
    broken_unsigned_order: bool,
}

impl Bugs {
    /// `name` is the name that MPI gave the window. Open MPI starts it with the name of the component
    /// that serves the window. `backing` is the flavour that MPI knows the window by.
    ///
    /// # Safety
    ///
    /// MPI is running.
    pub unsafe fn find(name: &str, backing: Flavor, one_host: bool, rank: Rank) -> Bugs {
        let rdma = shim::OPEN_MPI != 0 && name.starts_with("rdma");
        let use_atomics = std::env::var("OMPI_MCA_osc_rdma_acc_use_amo");
        let atomics_are_off = matches!(use_atomics.as_deref(), Ok("0" | "false"));
        Bugs {
            rdma,
            mapped: match backing {
                Flavor::Allocate if one_host => 0..Rank::MAX,
                _ => rank..rank + 1,
            },
            broken_atomics: rdma && !atomics_are_off,
            one_host,
            broken_padded_pairs: shim::OPEN_MPI != 0
                && backing != Flavor::Shared
                && !name.is_empty(),
            // SAFETY: MPI is running.
            broken_unsigned_order: unsafe { compares_unsigned_as_signed() },
        }
    }

    /// Refuses an accumulate that would go wrong. `class` and `size` describe its element type.
    #[inline(always)]
    pub fn check_update(&self, op: Op, class: Class, size: usize, target: Rank) -> Result<()> {
        let unsigned_order = class == Class::Unsigned && matches!(op, Op::Max | Op::Min);
        let logical = matches!(op, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor);
        // Besides those two kinds of operation, the atomics of each major version get one more wrong.
        let wrong_in_this_version = if shim::OPEN_MPI < shim::OPEN_MPI_5_0 {
            class == Class::Complex && op == Op::Sum
        } else {
            size == 8 && matches!(op, Op::BitAnd | Op::BitOr | Op::BitXor)
        };
        let text = if class == Class::PaddedPair && self.broken_padded_pairs {
            "Open MPI cannot accumulate MPI_LONG_INT or MPI_DOUBLE_INT outside shared windows: use \
             Located<i32> or Located<f32>"
        } else if unsigned_order && self.broken_unsigned_order {
            "this MPI compares unsigned integers as signed in MPI_MAX and MPI_MIN: use a signed type"
        } else if (unsigned_order || logical || wrong_in_this_version)
            && matches!(size, 4 | 8)
            && self.broken_atomics
            && !self.mapped.contains(&target)
        {
            "Open MPI's rdma component gets this operation wrong on elements of this type: set \
             OMPI_MCA_osc_rdma_acc_use_amo=0, or use a shared window"
        } else {
            return Ok(());
        };
        Err(Error::KnownBug(text.into()))
    }

    /// Refuses a compare-and-swap that would crash.
    #[inline]
    pub fn check_swap(&self, size: usize, target: Rank) -> Result<()> {
        if size == 8
            && self.rdma
            && shim::OPEN_MPI < shim::OPEN_MPI_5_0
            && self.one_host
            && self.mapped.contains(&target)
        {
            return Err(Error::KnownBug(format!(
                "Open MPI 4's rdma component crashes in a 64-bit MPI_Compare_and_swap on rank {target} \
                 of this window (ompi#7967): use 32-bit elements, an allocated window, or \
                 OMPI_MCA_osc=sm,pt2pt"
            )));
        }
        Ok(())
    }

    /// Refuses a further region if the window already has as many `regions` as Open MPI takes. Open MPI
    /// would refuse it too, but the window would hang from then on.
    pub fn check_attach(&self, regions: usize) -> Result<()> {
        if self.rdma && regions >= most_rdma_regions() {
            let text = format!(
                "Open MPI's rdma component takes {regions} regions (ompi#7384), unless \
                 OMPI_MCA_osc_rdma_max_attach allows more"
            );
            return Err(Error::of_class(mpi::ffi::MPI_ERR_RMA_ATTACH, text));
        }
        Ok(())
    }
}

/// How many regions Open MPI's `rdma` component lets a rank attach to one window.
fn most_rdma_regions() -> usize {
    let default = if shim::OPEN_MPI == shim::OPEN_MPI_4_0 {
        32
    } else {
        64
    };
    match std::env::var("OMPI_MCA_osc_rdma_max_attach") {
        Ok(text) => text.parse().unwrap_or(default),
        Err(_) => default,
    }
}

/// Whether `MPI_MAX` takes unsigned integers for signed ones. MPI is asked once per process.
///
/// # Safety
///
/// MPI is running.
unsafe fn compares_unsigned_as_signed() -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // Open MPI 5's local reduction crashes in a session, where there is no `MPI_COMM_SELF`.
    if shim::OPEN_MPI != 0 && !mpi::is_initialized() {
        return false;
    }
    *ANSWER.get_or_init(|| {
        // Read as a signed integer, `u32::MAX` is -1, and so loses to 1.
        let largest = u32::MAX;
        let mut maximum = 1u32;
        let from = (&raw const largest).cast();
        let to = (&raw mut maximum).cast();
        // SAFETY: MPI is running, and each buffer holds one `u32`.
        unsafe {
            mpi::ffi::MPI_Reduce_local(from, to, 1, Datatype::of::<u32>().0, Op::Max.handle())
        };
        maximum != largest
    })
}

//! All the global memory that this process can reach by loads and stores.

#![forbid(unsafe_code)]

use super::directory::Directory;
use super::segment::{Identity, Segment};
use super::{PLAIN, WindowId};
use crate::Rank;
use crate::kernel::{Kernels, Locks};
use crate::node::{ListedSegment, Node};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) struct NodeMemory {
    pub node: Node,
    pub directory: Directory,
    pub kernels: Kernels,
    /// The node's count of releases, when this process last dropped its stale registrations.
    seen_releases: AtomicU64,
}

impl NodeMemory {
    pub fn new(node: Node) -> NodeMemory {
        NodeMemory {
            node,
            directory: Directory::new(),
            kernels: Kernels::best(),
            seen_releases: 0.into(),
        }
    }

    #[inline(always)]
    pub fn locks(&self, local_rank: usize) -> Locks<'_> {
        Locks {
            stripes: self.node.control.stripes(local_rank),
            oversubscribed: self.node.machine.oversubscribed,
        }
    }

    /// The segment `number` of `owner`, which is a rank of this node. Maps the segment on first use.
    pub fn attach(&self, owner: Rank, number: usize, window: WindowId) -> io::Result<Arc<Segment>> {
        let local_rank = self.node.topology.local_rank(owner);
        self.directory.get_or_map(local_rank, number, || {
            let listed = self.node.control.listed_segment(local_rank, number);
            let ListedSegment { offset, len } =
                listed.ok_or_else(|| io::Error::other("there is no such segment"))?;
            let file = self.node.files.get(local_rank).map(|file| (file, offset));
            let in_window = window.arena != PLAIN;
            Segment::map(
                file,
                len,
                Identity {
                    owner,
                    local_rank,
                    number,
                    window,
                    in_window,
                },
            )
        })
    }

    /// Makes this process's registration caches forget the pages that its peers have given back.
    ///
    /// A network card goes on using the pages that it pinned, and a cache hears only of its own
    /// process's calls. So this must run between a peer's release and any new use of that range here.
    #[inline]
    pub fn drop_stale_registrations(&self) {
        let releases = self
            .node
            .control
            .counters()
            .releases
            .load(Ordering::Acquire);
        if self.seen_releases.load(Ordering::Acquire) != releases {
            self.directory.for_each(|segment| {
                if segment.id.owner != self.node.rank {
                    segment.invalidate_released();
                }
            });
            self.seen_releases.fetch_max(releases, Ordering::Release);
        }
    }
}

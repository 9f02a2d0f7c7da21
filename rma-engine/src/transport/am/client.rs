//! The origin's side of the protocol: which server gets a request, back-pressure, and fences.

use super::channel::Channel;
use super::link::{Link, Mark};
use crate::node::Topology;
use crate::transport::fragment::{Fragment, PACKED_BYTES};
use crate::transport::interface::{Goal, Transport};
use crate::transport::resources::Resources;
use crate::{Handle, Rank};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The most unfinished sends, receives and batches of one rank, which also bounds its buffers.
const IN_FLIGHT: usize = 512;

/// What all origins together may queue at a server. In a huge job each still gets a minimum share.
const QUEUE: Mark = Mark {
    messages: 1 << 14,
    bytes: 256 << 20,
};

pub struct Client<C: Channel> {
    channel: C,
    topology: Arc<Topology>,
    /// How far a link may run ahead of its server.
    pub credit: Mark,
    may_delay: bool,
    /// By server, made on first use.
    links: BTreeMap<Rank, Link<C>>,
    busy: BTreeSet<Rank>,
    in_flight: usize,
    /// The last message for each target, until a fence finds it complete.
    unfenced: BTreeMap<Rank, u64>,
}

impl<C: Channel> Client<C> {
    pub fn new(channel: C, topology: Arc<Topology>, may_delay: bool) -> Client<C> {
        let origins = topology.size() as u64;
        let messages = (QUEUE.messages / origins).clamp(8, 128);
        let bytes = (QUEUE.bytes / origins).clamp(PACKED_BYTES as u64, 2 << 20);
        let (credit, (links, busy, unfenced)) = (Mark { messages, bytes }, Default::default());
        Client {
            channel,
            topology,
            credit,
            may_delay,
            links,
            busy,
            in_flight: 0,
            unfenced,
        }
    }
}

impl<C: Channel> Transport for Client<C> {
    unsafe fn try_issue(
        &mut self,
        with: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let (target, server) = (fragment.to.target, self.topology.server(fragment.to.target));
        let link = (self.links.entry(server)).or_insert_with(|| Link::new(server, self.credit));
        if self.in_flight >= IN_FLIGHT || !link.has_credit() {
            return false;
        }
        let before = link.in_flight();
        // SAFETY: the fragment is passed on under the same contract.
        let number =
            unsafe { link.issue((&mut self.channel, with), fragment, handle, self.may_delay) };
        self.in_flight += link.in_flight() - before;
        self.unfenced.insert(target, number);
        self.busy.insert(server);
        true
    }

    fn fence(&mut self, with: &mut Resources, target: Option<Rank>, handle: Handle) {
        let (range, mut complete) = (
            target.unwrap_or(Rank(0))..=target.unwrap_or(Rank(u32::MAX)),
            Vec::new(),
        );
        for (&target, &number) in self.unfenced.range(range) {
            let server = self.topology.server(target);
            let link = self.links.get_mut(&server).expect("used before");
            link.fence(&mut self.channel, with, number, handle);
            match link.has_reached(number) {
                true => complete.push(target),
                false => drop(self.busy.insert(server)),
            }
        }
        complete
            .iter()
            .for_each(|target| _ = self.unfenced.remove(target));
    }

    fn progress(&mut self, with: &mut Resources, goal: Goal) {
        self.in_flight = 0;
        self.busy.retain(|server| {
            let link = self.links.get_mut(server).expect("a busy link");
            link.poll(&mut self.channel, with);
            self.in_flight += link.in_flight();
            link.in_flight() != 0
        });
        if goal == Goal::Push && !self.unfenced.keys().all(|&target| self.is_quiet(target)) {
            self.channel.progress();
        }
    }

    fn is_quiet(&self, target: Rank) -> bool {
        let has_reached = |&number| self.links[&self.topology.server(target)].has_reached(number);
        self.unfenced.get(&target).is_none_or(has_reached)
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.busy.first().copied()
    }

    fn close(self: Box<Self>) {
        self.channel.close();
    }
}

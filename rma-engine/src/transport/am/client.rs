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
const MOST_IN_FLIGHT: usize = 512;

/// What all origins together may queue at a server. Each origin's credit is an equal share of this,
/// within the two bounds below. So the origins of a huge job can queue more.
const SERVER_QUEUE: Mark = Mark {
    messages: 1 << 14,
    bytes: 256 << 20,
};
const LEAST_CREDIT: Mark = Mark {
    messages: 8,
    bytes: PACKED_BYTES as u64,
};
const MOST_CREDIT: Mark = Mark {
    messages: 128,
    bytes: 2 << 20,
};

pub struct Client<C: Channel> {
    channel: C,
    topology: Arc<Topology>,
    /// How much each link may have sent that its server has not confirmed.
    pub credit: Mark,
    /// Whether a request may wait in a batch for others to join it.
    may_delay: bool,
    /// The link to each server, made on first use.
    links: BTreeMap<Rank, Link<C>>,
    /// The servers whose links have unfinished work, and so need polling.
    busy_servers: BTreeSet<Rank>,
    /// The unfinished sends, receives and batches of all links.
    in_flight: usize,
    /// For each target, the number of the last message with a request for it. A fence removes the
    /// entry if it finds that message complete.
    unfenced: BTreeMap<Rank, u64>,
}

impl<C: Channel> Client<C> {
    pub fn new(channel: C, topology: Arc<Topology>, may_delay: bool) -> Client<C> {
        let origins = topology.size() as u64;
        let credit = Mark {
            messages: (SERVER_QUEUE.messages / origins)
                .clamp(LEAST_CREDIT.messages, MOST_CREDIT.messages),
            bytes: (SERVER_QUEUE.bytes / origins).clamp(LEAST_CREDIT.bytes, MOST_CREDIT.bytes),
        };
        Client {
            channel,
            topology,
            credit,
            may_delay,
            links: BTreeMap::new(),
            busy_servers: BTreeSet::new(),
            in_flight: 0,
            unfenced: BTreeMap::new(),
        }
    }
}

impl<C: Channel> Transport for Client<C> {
    unsafe fn try_issue(
        &mut self,
        resources: &mut Resources,
        fragment: &Fragment,
        handle: Handle,
    ) -> bool {
        let target = fragment.to.target;
        let server = self.topology.server(target);
        let new_link = || Link::new(server, self.credit);
        let link = self.links.entry(server).or_insert_with(new_link);
        if self.in_flight >= MOST_IN_FLIGHT || !link.has_credit() {
            return false;
        }
        let before = link.in_flight();
        // SAFETY: the fragment is passed on under the same contract.
        let number = unsafe {
            link.issue(
                &mut self.channel,
                resources,
                fragment,
                handle,
                self.may_delay,
            )
        };
        self.in_flight += link.in_flight() - before;
        self.unfenced.insert(target, number);
        self.busy_servers.insert(server);
        true
    }

    fn fence(&mut self, resources: &mut Resources, target: Option<Rank>, handle: Handle) {
        let targets = match target {
            Some(target) => target..=target,
            None => Rank(0)..=Rank(u32::MAX),
        };
        let mut complete = Vec::new();
        for (&target, &number) in self.unfenced.range(targets) {
            let server = self.topology.server(target);
            let link = self.links.get_mut(&server).expect("used before");
            link.fence(&mut self.channel, resources, number, handle);
            if link.is_complete_up_to(number) {
                complete.push(target);
            } else {
                self.busy_servers.insert(server);
            }
        }
        for target in &complete {
            self.unfenced.remove(target);
        }
    }

    fn progress(&mut self, resources: &mut Resources, goal: Goal) {
        self.in_flight = 0;
        self.busy_servers.retain(|server| {
            let link = self.links.get_mut(server).expect("a busy link");
            link.poll(&mut self.channel, resources);
            self.in_flight += link.in_flight();
            link.in_flight() != 0
        });
        // The channel may still hold a message whose send it has called complete.
        if goal == Goal::Push && !self.unfenced.keys().all(|&target| self.is_quiet(target)) {
            self.channel.progress();
        }
    }

    fn is_quiet(&self, target: Rank) -> bool {
        match self.unfenced.get(&target) {
            Some(&number) => self.links[&self.topology.server(target)].is_complete_up_to(number),
            None => true,
        }
    }

    fn first_unanswered(&self) -> Option<Rank> {
        self.busy_servers.first().copied()
    }

    fn close(self: Box<Self>) {
        self.channel.close();
    }
}

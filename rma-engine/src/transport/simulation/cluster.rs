//! Many ranks' real clients and servers, on real segments, joined by the simulated channel.

use super::channel::{Bug, Fabric, Simulated};
use crate::heap::{NodeMemory, WindowId};
use crate::node::{Control, Machine, Node, Topology};
use crate::shape::{Plane, Strided};
use crate::transport::am::{Client, Ends, Mark, Server};
use crate::transport::fragment::{Destination, Fragment, REGION};
use crate::transport::interface::{Goal, Service, Transport};
use crate::transport::resources::Resources;
use crate::transport::served::add_rdma;
use crate::transport::split::Splitter;
use crate::types::Update;
use crate::{Handle, Op, Rank};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

/// The words of every rank's memory.
pub const WORDS: usize = 1 << 17;

/// Where the words start in their segment. They lie across the border of two regions.
const START: usize = REGION - WORDS * 4;
pub const WINDOW: WindowId = WindowId { arena: 1, round: 0 };

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub nodes: u32,
    pub node_size: u32,
    /// Whether the second half of a node has a server of its own.
    pub two_servers: bool,
    pub rdma: bool,
    /// In place of the usual credit.
    pub credit: Option<Mark>,
}

pub struct Cluster {
    pub fabric: Arc<Mutex<Fabric>>,
    pub origins: Vec<Origin>,
    servers: Vec<Box<dyn Service>>,
    /// Where each rank's memory is mapped.
    bases: Vec<usize>,
}

/// A fragment with its lists, which has not found room yet.
type Queued = (Fragment<'static>, Vec<usize>, Vec<u64>);

pub struct Origin {
    pub client: Box<dyn Transport>,
    resources: Resources,
    queue: VecDeque<Queued>,
    handle: Handle,
    /// How often a fragment found no credit.
    pub stalls: usize,
}

impl Cluster {
    pub fn new(layout: Layout, seed: u64, bug: Option<Bug>) -> Cluster {
        let fabric = Arc::new(Mutex::new(Fabric::default()));
        fabric.lock().random.0 = seed;
        fabric.lock().bug = bug;
        let ranks = || (0..layout.nodes * layout.node_size).map(Rank);
        let first_of_each = |count: u32| ranks().map(move |rank| Rank(rank.0 - rank.0 % count));
        let leaders: Vec<_> = first_of_each(layout.node_size).collect();
        let mut topology = Topology::new(&leaders, Rank(0), false);
        topology.servers =
            first_of_each(layout.node_size >> u32::from(layout.two_servers)).collect();
        let topology = Arc::new(topology);
        let mut cluster = Cluster {
            fabric,
            origins: Vec::new(),
            servers: Vec::new(),
            bases: Vec::new(),
        };
        for leader in ranks().step_by(layout.node_size as usize) {
            let memory = Arc::new(NodeMemory::new(Node {
                rank: leader,
                topology: topology.clone(),
                control: Control::map(None, layout.node_size as usize).unwrap(),
                files: Vec::new(),
                machine: Machine::default(),
            }));
            for local in 0..layout.node_size {
                cluster.add_rank(Rank(leader.0 + local), &memory, layout);
            }
        }
        cluster
    }

    fn add_rank(&mut self, rank: Rank, memory: &Arc<NodeMemory>, layout: Layout) {
        let topology = &memory.node.topology;
        (memory.node.control).list_segment(topology.local_rank(rank), 0, 0, 2 * REGION);
        let segment = memory.attach(rank, 0, WINDOW).unwrap();
        segment.mark(START, WORDS * 8, true);
        self.bases.push(segment.mapping.base() + START);

        let channel = Simulated(rank, self.fabric.clone());
        let ends = Ends {
            client: channel.clone(),
            server: (topology.server(rank) == rank).then_some(channel),
        };
        let mut client = Client::new(ends.client.clone(), topology.clone(), true);
        client.credit = layout.credit.unwrap_or(client.credit);
        let mut client: Box<dyn Transport> = Box::new(client);
        let serve = |channel| Box::new(Server::new(channel, memory.clone())) as _;
        let mut server = ends.server.clone().map(serve);
        if layout.rdma {
            (client, server) = add_rdma(client, server, ends, memory);
            client.add_window(&[], &segment).unwrap();
        }
        self.servers.extend(server);
        self.origins.push(Origin {
            client,
            resources: Resources::new(),
            queue: VecDeque::new(),
            handle: Handle::default(),
            stalls: 0,
        });
    }

    pub fn below(&self, limit: usize) -> usize {
        self.fabric.lock().random.below(limit)
    }

    /// What a rank's memory holds now.
    pub fn words(&self, rank: Rank, first: usize, count: usize) -> Vec<i64> {
        assert!(first + count <= WORDS);
        // SAFETY: the servers keep the segments mapped, and run on this thread.
        unsafe {
            std::slice::from_raw_parts((self.bases[rank.index()] as *const i64).add(first), count)
        }
        .to_vec()
    }

    /// Lets the network or one server take a step.
    pub fn step(&mut self) {
        match self.below(3) {
            0 => {
                let server = self.below(self.servers.len());
                self.servers[server].poll();
            }
            _ => drop(self.fabric.lock().step()),
        }
    }

    /// Runs until nothing is in flight, with origins that are pushed only as their threads would.
    pub fn settle(&mut self) {
        let mut busy = true;
        while std::mem::take(&mut busy) {
            self.origins.iter_mut().for_each(|origin| origin.push());
            while self.fabric.lock().step() {
                busy = true;
            }
            for server in &mut self.servers {
                while server.poll() {
                    busy = true;
                }
            }
        }
    }
}

impl Origin {
    /// Queues a transfer of rows of `row` words, which lie `stride` words apart from word `first`.
    pub fn transfer(
        &mut self,
        op: Op,
        data: &mut [i64],
        target: Rank,
        first: usize,
        [row, stride]: [usize; 2],
    ) {
        let (rows, local, remote) = (data.len() / row, row as isize * 8, stride as isize * 8);
        let shape = Strided::of(Plane {
            row: row * 8,
            rows,
            local,
            remote,
        });
        let (local, to) = (
            data.as_mut_ptr() as usize,
            Destination::new(target, WINDOW, 0, START as u64),
        );
        Splitter::strided(op, local, to, first * 8, &shape, |fragment| {
            let Fragment {
                op,
                update,
                to,
                plane,
                locals,
                offsets,
            } = *fragment;
            let bare = Fragment {
                op,
                update,
                to,
                plane,
                locals: &[],
                offsets: &[],
            };
            self.queue.push_back((bare, locals.into(), offsets.into()));
        });
    }

    pub fn fetch_add(&mut self, old: &mut [i64], target: Rank, word: usize, operand: i64) {
        self.transfer(Op::Get, old, target, word, [1, 1]);
        self.queue.back_mut().unwrap().0.update = Some(Update {
            swap: false,
            bytes: 8,
            operand,
        });
    }

    pub fn fence(&mut self, target: Option<Rank>) {
        self.handle = self.resources.handles.renew(self.handle);
        self.client.fence(&mut self.resources, target, self.handle);
    }

    pub fn push(&mut self) {
        self.client.progress(&mut self.resources, Goal::Push);
    }

    /// One round of what `Network` does in a wait. Returns whether all that was queued is locally complete.
    pub fn advance(&mut self) -> bool {
        while let Some((bare, locals, offsets)) = self.queue.front() {
            self.handle = self.resources.handles.renew(self.handle);
            let fragment = Fragment {
                locals,
                offsets,
                ..*bare
            };
            // SAFETY: the tests keep their buffers until this function returns true.
            if !unsafe {
                self.client
                    .try_issue(&mut self.resources, &fragment, self.handle)
            } {
                self.stalls += 1;
                self.client.progress(&mut self.resources, Goal::Poll);
                return false;
            }
            self.queue.pop_front();
        }
        if self.resources.handles.is_open(self.handle) {
            self.client
                .progress(&mut self.resources, Goal::Wait(self.handle));
        }
        !self.resources.handles.is_open(self.handle)
    }
}

//! Many ranks' real clients and servers, on real segments, joined by the simulated channel.

use super::channel::{Bug, Fabric, Simulated};
use super::origin::{Origin, START, WINDOW, WORDS};
use crate::Rank;
use crate::heap::NodeMemory;
use crate::node::{Control, Machine, Node, Topology};
use crate::transport::am::{Client, Ends, Mark, Server, Sides};
use crate::transport::fragment::REGION;
use crate::transport::interface::Service;
use crate::transport::resources::WORD_BYTES;
use crate::transport::served::add_rdma;
use parking_lot::Mutex;
use std::sync::Arc;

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

impl Cluster {
    pub fn new(layout: Layout, seed: u64, bug: Option<Bug>) -> Cluster {
        let fabric = Arc::new(Mutex::new(Fabric::default()));
        fabric.lock().random.state = seed;
        fabric.lock().bug = bug;
        let ranks = || (0..layout.nodes * layout.node_size).map(Rank);
        // For each rank, the first rank of its block of `count` ranks.
        let first_of_each = |count: u32| ranks().map(move |rank| Rank(rank.0 - rank.0 % count));
        let leaders: Vec<_> = first_of_each(layout.node_size).collect();
        let mut topology = Topology::new(&leaders, Rank(0), false);
        let servers_per_node = if layout.two_servers { 2 } else { 1 };
        topology.servers = first_of_each(layout.node_size / servers_per_node).collect();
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
        // The rank has one segment, number 0, of two regions.
        let control = &memory.node.control;
        control.list_segment(topology.local_rank(rank), 0, 0, 2 * REGION);
        let segment = memory.attach(rank, 0, WINDOW).unwrap();
        segment.mark(START, WORDS * WORD_BYTES, true);
        self.bases.push(segment.mapping.base() + START);

        let channel = Simulated {
            rank,
            fabric: self.fabric.clone(),
        };
        let ends = Ends {
            client: channel.clone(),
            server: (topology.server(rank) == rank).then_some(channel),
        };
        let mut client = Client::new(ends.client.clone(), topology.clone(), true);
        client.credit = layout.credit.unwrap_or(client.credit);
        let new_server = |channel| Box::new(Server::new(channel, memory.clone())) as _;
        let mut sides = Sides {
            client: Box::new(client),
            server: ends.server.clone().map(new_server),
        };
        if layout.rdma {
            sides = add_rdma(sides, ends, memory);
            sides.client.add_window(&[], &segment).unwrap();
        }
        self.servers.extend(sides.server);
        self.origins.push(Origin::new(sides.client));
    }

    /// A random number below `limit`.
    pub fn below(&self, limit: usize) -> usize {
        self.fabric.lock().random.below(limit)
    }

    /// What a rank's memory holds now.
    pub fn words(&self, rank: Rank, first: usize, count: usize) -> Vec<i64> {
        assert!(first + count <= WORDS);
        let base = self.bases[rank.index()] as *const i64;
        // SAFETY: the servers keep the segments mapped, and run on this thread.
        unsafe { std::slice::from_raw_parts(base.add(first), count) }.to_vec()
    }

    /// Lets one server take a step, one time in three, and otherwise the network.
    pub fn step(&mut self) {
        if self.below(3) == 0 {
            let server = self.below(self.servers.len());
            self.servers[server].poll();
        } else {
            self.fabric.lock().step();
        }
    }

    /// Runs until nothing is in flight. The origins do only what the engine's threads would do for them.
    pub fn settle(&mut self) {
        let mut busy = true;
        while busy {
            busy = false;
            for origin in &mut self.origins {
                origin.push();
            }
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

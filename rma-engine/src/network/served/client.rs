//! The origin's side of the served route: requests, back-pressure and fences.

use super::PACKED_PART;
use super::draft::Answer;
use super::link::{Link, Mark};
use super::wire::{Action, Request};
use crate::comm::Comm;
use crate::memory::Place;
use crate::network::buffer::Landing;
use crate::network::{Part, Supplies};
use crate::runtime::Host;
use crate::shape::Plane;
use crate::transfer::Update;
use crate::{Handle, Op, Rank};
use std::collections::{BTreeMap, BTreeSet};

/// The most unfinished MPI requests and drafts of one rank, which also bounds its buffers.
const IN_FLIGHT: usize = 512;

/// Transfers up to this size may wait for others, to share a message with them.
const SMALL: usize = 8 << 10;

pub struct Client {
    comm: Comm,
    /// How far a link may run ahead of its server. Together, all origins can queue 256 MiB there.
    credit: Mark,
    /// By leader, made on first use.
    links: BTreeMap<Rank, Link>,
    busy: BTreeSet<Rank>,
    in_flight: usize,
    /// The last message for each target that no fence has covered yet.
    unfenced: BTreeMap<Rank, u64>,
}

/// For each target, the message that a fence waits for.
pub type Goals = Vec<(Rank, u64)>;

/// A request, and what travels with it.
struct Letter<'a> {
    request: Request<'a>,
    /// The transfer, unless it is an update.
    part: Option<&'a Part<'a>>,
    /// Where the answer's data go, and how they are unpacked.
    answer: Option<(*mut u8, Option<Landing>)>,
}

impl Client {
    pub fn new(comm: Comm, ranks: usize) -> Client {
        let bytes = ((256 << 20) / ranks).clamp(PACKED_PART, 2 << 20) as u64;
        let credit = Mark {
            messages: 128,
            bytes,
        };
        Client {
            comm,
            credit,
            links: BTreeMap::new(),
            busy: BTreeSet::new(),
            in_flight: 0,
            unfenced: BTreeMap::new(),
        }
    }

    /// Sends all drafts, and retires what has finished. Returns whether that took a call to MPI.
    pub fn poll(&mut self, host: &Host, supplies: &mut Supplies) -> bool {
        let any = !self.is_idle();
        self.in_flight = 0;
        self.busy.retain(|leader| {
            let link = self.links.get_mut(leader).expect("a busy link");
            link.poll(host, supplies);
            self.in_flight += link.in_flight();
            link.in_flight() != 0
        });
        any
    }

    pub fn is_idle(&self) -> bool {
        self.busy.is_empty()
    }

    /// Whether anything has been sent that no fence has covered.
    pub fn has_unfenced(&self) -> bool {
        !self.unfenced.is_empty()
    }

    pub fn first_busy(&self) -> Option<Rank> {
        self.busy.first().copied()
    }

    fn has_room(&self, leader: Rank) -> bool {
        self.in_flight < IN_FLIGHT && self.links.get(&leader).is_none_or(Link::has_credit)
    }

    /// # Safety
    /// The part's local side is valid until the handle is complete.
    pub unsafe fn try_issue(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        part: &Part,
        handle: &mut Handle,
    ) -> bool {
        if !self.has_room(host.topology.leader(part.spot.target)) {
            return false;
        }
        let request = Request {
            action: match part.op {
                Op::Put if part.bytes() > PACKED_PART => Action::DirectPut,
                op => Action::Transfer(op),
            },
            target: part.spot.target,
            plane: part.plane,
            places: part.places,
        };
        let letter = Letter {
            request,
            part: Some(part),
            answer: (part.op == Op::Get).then(|| part.landing(&mut supplies.pool)),
        };
        // SAFETY: the caller's contract.
        unsafe { self.post(host, supplies, letter, handle) };
        true
    }

    /// # Safety
    /// `old` is valid until the handle is complete.
    #[allow(clippy::too_many_arguments)]
    pub unsafe fn try_update(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        update: Update,
        target: Rank,
        place: Place,
        old: *mut i64,
        handle: &mut Handle,
    ) -> bool {
        if !self.has_room(host.topology.leader(target)) {
            return false;
        }
        let request = Request {
            action: Action::Update(update),
            target,
            plane: Plane::one_row(update.bytes),
            places: &[place],
        };
        let letter = Letter {
            request,
            part: None,
            answer: Some((old.cast(), None)),
        };
        // SAFETY: the caller's contract.
        unsafe { self.post(host, supplies, letter, handle) };
        true
    }

    /// # Safety
    /// The memory that the letter names is valid until the handle is complete.
    unsafe fn post(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        letter: Letter,
        handle: &mut Handle,
    ) {
        let Letter {
            request,
            part,
            answer,
        } = letter;
        let leader = host.topology.leader(request.target);
        let link =
            (self.links.entry(leader)).or_insert_with(|| Link::new(self.comm, leader, self.credit));
        let (before, ticket) = (link.in_flight(), supplies.tickets.for_handle(handle));
        if !link.draft.has_room_for(&request) {
            link.flush(supplies);
        }
        self.in_flight += usize::from(link.draft.is_empty());
        self.unfenced.insert(request.target, link.next_number());
        self.busy.insert(leader);
        if let Some((into, landing)) = answer {
            link.draft.answers.push(Answer {
                into: into as usize,
                bytes: request.answer_bytes(),
                landing,
                ticket: supplies.tickets.hold(ticket),
            });
        }
        let small = part.is_some_and(|part| part.bytes() <= SMALL && !part.may_be_flag());
        let payload = part.filter(|_| request.action == Action::DirectPut);
        // SAFETY: the caller's contract.
        unsafe {
            link.draft.add(host, &mut supplies.pool, &request, part);
            link.dispatch(supplies, ticket, small, payload);
        }
        self.in_flight += link.in_flight() - before;
    }

    /// Makes sure that a reply will cover what has been issued to `target`, or to all.
    pub fn begin_fence(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        target: Option<Rank>,
    ) -> Goals {
        let range = target.unwrap_or(Rank(0))..=target.unwrap_or(Rank(u32::MAX));
        let goals: Goals = self
            .unfenced
            .range(range)
            .map(|(&target, &number)| (target, number))
            .collect();
        for &(target, number) in &goals {
            let leader = host.topology.leader(target);
            let link = self.links.get_mut(&leader).expect("used before");
            link.begin_fence(supplies, number);
            self.busy.insert(leader);
        }
        goals
    }

    /// Strikes off the goals that have been reached, and says whether that was all.
    pub fn has_reached(&mut self, host: &Host, goals: &mut Goals) -> bool {
        while let Some(&(target, number)) = goals.last() {
            if !self.links[&host.topology.leader(target)].has_reached(number) {
                return false;
            }
            // Another thread may have sent more meanwhile.
            if self.unfenced.get(&target) == Some(&number) {
                self.unfenced.remove(&target);
            }
            goals.pop();
        }
        true
    }
}

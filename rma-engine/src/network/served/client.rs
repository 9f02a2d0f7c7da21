//! The origin's side of the served route: requests, back-pressure and fences.

use super::link::{Awaited, Link, Mark, Sending};
use super::wire::{Action, Request};
use super::{PACKED_PART, PAYLOAD, REPLY, REQUEST};
use crate::comm::Comm;
use crate::memory::Place;
use crate::network::buffer::Landing;
use crate::network::{Part, Supplies};
use crate::runtime::Host;
use crate::shape::Plane;
use crate::transfer::Update;
use crate::{Handle, Op, Rank};
use std::collections::{BTreeMap, BTreeSet};

/// The most unfinished MPI requests of one rank, which also bounds its buffers.
const IN_FLIGHT: usize = 512;

pub struct Client {
    comm: Comm,
    /// How far a link may run ahead of its server. Together, all origins can queue 256 MiB there.
    credit: Mark,
    /// By leader, made on first use.
    links: BTreeMap<Rank, Link>,
    busy: BTreeSet<Rank>,
    in_flight: usize,
    /// The last request to each target that no fence has covered yet.
    unfenced: BTreeMap<Rank, u64>,
}

/// For each target, the request that a fence waits for.
pub type Goals = Vec<(Rank, u64)>;

/// A request, and what travels with it.
struct Letter<'a> {
    request: Request<'a>,
    /// The local side of a put or an accumulate.
    source: Option<&'a Part<'a>>,
    /// Where a reply's data go, how many there are, and how they are unpacked.
    answer: Option<(*mut u8, usize, Option<Landing>)>,
}

impl Client {
    pub fn new(comm: Comm, ranks: usize) -> Client {
        let bytes = ((256 << 20) / ranks).clamp(PACKED_PART, 2 << 20) as u64;
        let credit = Mark {
            requests: 128,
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

    /// Retires what has finished. Returns whether anything was pending, and so MPI was called.
    pub fn poll(&mut self, host: &Host, supplies: &mut Supplies) -> bool {
        let any = !self.busy.is_empty();
        self.in_flight = 0;
        self.busy.retain(|leader| {
            let link = self.links.get_mut(leader).expect("a busy link");
            link.poll(host, supplies);
            self.in_flight += link.sending.len() + link.awaited.len();
            !link.is_idle()
        });
        any
    }

    /// Whether anything has been sent that no fence has covered.
    pub fn has_unfenced(&self) -> bool {
        !self.unfenced.is_empty()
    }

    pub fn first_busy(&self) -> Option<Rank> {
        self.busy.first().copied()
    }

    fn has_room(&self, leader: Rank) -> bool {
        let ahead = |link: &Link| link.sent.is_past(link.applied, self.credit);
        self.in_flight < IN_FLIGHT && !self.links.get(&leader).is_some_and(ahead)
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
        let Part {
            op,
            plane,
            places,
            spot,
            ..
        } = *part;
        if !self.has_room(host.topology.leader(spot.target)) {
            return false;
        }
        let direct = op == Op::Put && part.bytes() > PACKED_PART;
        let action = if direct {
            Action::DirectPut
        } else {
            Action::Transfer(op)
        };
        let request = Request {
            action,
            confirm: false,
            target: spot.target,
            plane,
            places,
        };
        let answer = (op == Op::Get)
            .then(|| part.landing(&mut supplies.pool))
            .map(|(into, landing)| (into, part.bytes(), landing));
        let source = (op != Op::Get).then_some(part);
        // SAFETY: the caller's contract.
        unsafe {
            self.post(
                host,
                supplies,
                Letter {
                    request,
                    source,
                    answer,
                },
                Some(handle),
            )
        };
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
        let (action, plane) = (Action::Update(update), Plane::one_row(update.bytes));
        let request = Request {
            action,
            confirm: false,
            target,
            plane,
            places: &[place],
        };
        let answer = Some((old.cast(), size_of::<i64>(), None));
        // SAFETY: the caller's contract.
        unsafe {
            self.post(
                host,
                supplies,
                Letter {
                    request,
                    source: None,
                    answer,
                },
                Some(handle),
            )
        };
        true
    }

    unsafe fn post(
        &mut self,
        host: &Host,
        supplies: &mut Supplies,
        letter: Letter,
        handle: Option<&mut Handle>,
    ) {
        let Letter {
            mut request,
            source,
            answer,
        } = letter;
        let (comm, leader) = (self.comm, host.topology.leader(request.target));
        let link = self.links.entry(leader).or_default();
        link.sent.requests += 1;
        link.sent.bytes += (request.data_offset()
            + if request.bytes() > PACKED_PART {
                0
            } else {
                request.bytes()
            }) as u64;
        let number = link.sent.requests;

        // MPI may only have queued a first message while it connects, so that one waits for a reply.
        let first = link.applied.requests == 0;
        let half_credit = Mark {
            requests: self.credit.requests / 2,
            bytes: self.credit.bytes / 2,
        };
        // A caller that fences at a steady period gets its confirmation with no request of its own.
        let fence_expected = number - link.fenced_at == link.fence_period;
        request.confirm |= first || fence_expected || link.sent.is_past(link.asked, half_credit);

        let ticket = handle.map(|handle| supplies.tickets.for_handle(handle));
        let mut hold = |needed: bool| {
            ticket
                .filter(|_| needed)
                .map(|ticket| supplies.tickets.hold(ticket))
        };
        if answer.is_some() || request.confirm {
            let ticket = hold(answer.is_some() || first);
            let (into, bytes, landing) = answer.unwrap_or((std::ptr::dangling_mut(), 0, None));
            // SAFETY: the caller keeps `into` valid until the ticket is released, or the landing does.
            let request = unsafe { comm.receive(into, bytes, leader.index(), REPLY) };
            link.awaited.push_back(Awaited {
                request,
                mark: link.sent,
                landing,
                ticket,
            });
            link.asked = link.sent;
        }

        let mut buffer = supplies.pool.take(request.len());
        request.encode(&mut buffer);
        let (message, direct) = (
            buffer.as_mut_ptr().cast::<u8>(),
            request.action == Action::DirectPut,
        );
        // SAFETY: the buffer has room for the request and lives in the queue. The caller keeps the
        // source valid until the ticket is released.
        unsafe {
            if let Some(part) = source.filter(|_| !direct) {
                part.pack(host, Op::Put, message.add(request.data_offset()));
            }
            let request = comm.send(message, request.len(), leader.index(), REQUEST);
            link.sending.push_back(Sending {
                request,
                number,
                buffer,
                ticket: hold(true),
            });
            if let Some(part) = source.filter(|_| direct) {
                let request = comm.send(
                    part.locals[0] as *const u8,
                    part.bytes(),
                    leader.index(),
                    PAYLOAD,
                );
                link.sending.push_back(Sending {
                    request,
                    number,
                    buffer: Vec::new(),
                    ticket: hold(true),
                });
            }
        }
        if ticket.is_some() {
            self.unfenced.insert(request.target, number);
        }
        self.in_flight += 2;
        self.busy.insert(leader);
    }

    /// Makes sure that a reply will cover what has been sent to `target`, or to all.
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
            let Link {
                sent,
                asked,
                fenced_at,
                ..
            } = self.links[&leader];
            if asked.requests < number {
                let request = Request {
                    action: Action::Confirm,
                    confirm: true,
                    target,
                    plane: Plane::one_row(0),
                    places: &[],
                };
                // SAFETY: the letter names no memory of the caller's.
                unsafe {
                    self.post(
                        host,
                        supplies,
                        Letter {
                            request,
                            source: None,
                            answer: None,
                        },
                        None,
                    )
                };
            }
            let link = self.links.get_mut(&leader).expect("used before");
            if sent.requests > fenced_at {
                (link.fenced_at, link.fence_period) =
                    (link.sent.requests, sent.requests - fenced_at);
            }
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

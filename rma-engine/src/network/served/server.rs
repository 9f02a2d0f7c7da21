//! The leader's side of the served route: taking requests in, in each origin's order.
//!
//! Nothing here waits. An origin that stops calling MPI halfway through a large message holds up
//! only its own later requests.

use super::apply::{self, Outcome};
use super::{PAYLOAD, REPLY, REQUEST, wire};
use crate::comm::{Comm, Request, fatal};
use crate::network::buffer::{Buffer, Pool};
use crate::runtime::Host;
use std::collections::VecDeque;

enum Stage {
    /// The message itself is arriving, and has this many bytes.
    Request(Buffer, usize),
    /// The data of a direct put are arriving in place.
    Payload { confirm: bool },
}

struct Job {
    origin: usize,
    arriving: Request,
    stage: Stage,
}

pub struct Server {
    comm: Comm,
    /// In order of arrival. The origins' credit bounds both queues.
    jobs: Vec<Job>,
    replies: VecDeque<(Request, Buffer)>,
}

impl Server {
    pub fn new(comm: Comm) -> Server {
        Server {
            comm,
            jobs: Vec::new(),
            replies: VecDeque::new(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.replies.is_empty()
    }

    /// Returns whether anything arrived or finished.
    pub fn poll(&mut self, host: &Host, pool: &mut Pool) -> bool {
        let arrival = self.comm.probe(None, Some(REQUEST));
        let mut worked = arrival.is_some();
        if let Some(arrival) = arrival {
            let (origin, bytes) = (arrival.source, arrival.bytes);
            if bytes > wire::LONGEST {
                reject(origin, format!("it has {bytes} bytes"));
            }
            let mut buffer = pool.take(bytes);
            // SAFETY: the buffer has room, and stays in the job until the request is complete.
            let arriving = unsafe { arrival.receive(buffer.as_mut_ptr().cast()) };
            self.jobs.push(Job {
                origin,
                arriving,
                stage: Stage::Request(buffer, bytes),
            });
        }
        let (mut index, mut stalled) = (0, Vec::new());
        while let Some(job) = self.jobs.get_mut(index) {
            if stalled.contains(&job.origin) {
                index += 1;
            } else if job.arriving.test() {
                let job = self.jobs.remove(index);
                if let Some(next) = self.advance(host, pool, job) {
                    self.jobs.insert(index, next);
                }
                worked = true;
            } else {
                stalled.push(job.origin);
            }
        }
        while let Some((mut sending, buffer)) = self.replies.pop_front() {
            if !sending.test() {
                self.replies.push_back((sending, buffer));
                break;
            }
            pool.give(buffer);
            worked = true;
        }
        worked
    }

    /// Takes a job whose message has arrived to its next stage, if it has one.
    fn advance(
        &mut self,
        host: &Host,
        pool: &mut Pool,
        Job { origin, stage, .. }: Job,
    ) -> Option<Job> {
        let outcome = match stage {
            Stage::Payload { confirm } => Outcome::done(confirm),
            Stage::Request(message, bytes) => {
                let outcome = apply::apply(host, pool, &message, bytes)
                    .unwrap_or_else(|cause| reject(origin, cause));
                pool.give(message);
                outcome
            }
        };
        match outcome {
            Outcome::Silent => {}
            Outcome::Reply {
                data,
                bytes,
                buffer,
            } => {
                // SAFETY: the data are in the buffer, or in an allocation that cannot be freed
                // before the origin has this reply.
                self.replies.push_back((
                    unsafe { self.comm.send(data, bytes, origin, REPLY) },
                    buffer,
                ));
            }
            Outcome::Receive {
                into,
                bytes,
                confirm,
            } => {
                // SAFETY: `apply` checked the range, which cannot be freed before the origin's fence.
                let arriving = unsafe { self.comm.receive(into, bytes, origin, PAYLOAD) };
                return Some(Job {
                    origin,
                    arriving,
                    stage: Stage::Payload { confirm },
                });
            }
        }
        None
    }
}

fn reject(origin: usize, cause: String) -> ! {
    fatal(format_args!(
        "refused a bad request from rank {origin}, and wrote none of it: {cause}"
    ))
}

//! Timing a channel at start-up, between rank 0 and the server of another node.

use crate::Rank;
use crate::sync::agreement::{Agree, Fault};
use crate::transport::am::{Channel, Tag};
use crate::transport::interface::Startup;
use crate::transport::resources::Pool;
use bytemuck::cast_slice_mut;
use std::time::{Duration, Instant};

/// The sizes of the gets that are timed.
pub static SIZES: [usize; 3] = [8, 4 << 10, 256 << 10];
const ROUNDS: [usize; 3] = [24, 8, 8];

/// The seconds that a get of each size takes at best.
pub type Times = [f64; 3];

/// Collective. Runs `work` on rank 0, and meanwhile repeats `serve` on the remote rank.
pub fn while_served<T>(
    startup: Startup,
    mut serve: impl FnMut(),
    work: impl FnOnce() -> T,
) -> Option<T> {
    let Startup { comm, remote, .. } = startup;
    // An empty message says that the work is done.
    let done = (comm.rank() == Rank(0))
        .then(work)
        .inspect(|_| comm.signal(remote));
    while comm.rank() == remote
        && comm
            .probe(Rank(0), 0)
            .map(|signal| signal.into_bytes())
            .is_none()
    {
        (0..64).for_each(|_| serve());
        std::thread::yield_now();
    }
    done
}

/// Repeats `is_done` until it says so, or the time is up.
pub fn within(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !(0..64).any(|_| is_done()) {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

/// Times `get`, which is given a size and says whether it finished.
pub fn best_times(mut get: impl FnMut(usize) -> bool) -> Option<Times> {
    let mut times = [f64::INFINITY; 3];
    for (index, time) in times.iter_mut().enumerate() {
        for _ in 0..ROUNDS[index] {
            let start = Instant::now();
            *time = time.min(get(SIZES[index]).then(|| start.elapsed().as_secs_f64())?);
        }
    }
    Some(times)
}

/// Collective. Gives every rank the times of rank 0.
pub fn share(startup: Startup, times: Option<Times>) -> Option<Times> {
    let mut times = times.unwrap_or([f64::INFINITY; 3]);
    { startup.comm }.broadcast(0, cast_slice_mut(&mut times));
    times[0].is_finite().then_some(times)
}

/// Collective. If no answer comes in time, the channel must not be used again.
pub fn time_channel<C: Channel>(
    startup: Startup,
    (client, server): &mut (C, Option<C>),
    patience: Duration,
) -> Result<Times, Fault> {
    let (mut data, mut pool, mut replies) = (vec![0_u8; SIZES[2]], Pool::default(), Vec::new());
    let (buffer, remote) = (data.as_mut_ptr(), startup.remote);
    let serve = || {
        let server = server.as_mut().expect("a node's first rank has a server");
        if let Some(request) = server.accept(&mut pool) {
            let bytes = SIZES[2].min(request.buffer[0] as usize);
            // SAFETY: the data are kept until the replies are complete, or for ever.
            replies.push(unsafe { server.send(request.origin, Tag::Reply(0), buffer, bytes) });
            pool.give(request.buffer);
        }
        replies.retain_mut(|reply| !server.test(reply));
    };
    let get = |bytes: usize| {
        let size: &'static usize = SIZES
            .each_ref()
            .into_iter()
            .find(|&&size| size == bytes)
            .expect("one of them");
        // SAFETY: the size is static, and the data are kept until the reply has come, or for ever.
        let mut both = unsafe {
            [
                client.receive(remote, Tag::Reply(0), buffer, bytes),
                client.send(remote, Tag::Request, (&raw const *size).cast(), 8),
            ]
        };
        within(patience, || {
            both.iter_mut().all(|pending| client.test(pending))
        }) || {
            std::mem::forget(both);
            false
        }
    };
    let times = share(
        startup,
        while_served(startup, serve, || best_times(get)).flatten(),
    );
    let is_idle = |server: &mut C| {
        within(patience, || {
            replies.iter_mut().all(|reply| server.test(reply))
        })
    };
    if times.is_none() || !server.as_mut().is_none_or(is_idle) {
        std::mem::forget((data, replies));
    }
    times.ok_or((0, format!("rank {remote} did not answer in {patience:?}")))
}

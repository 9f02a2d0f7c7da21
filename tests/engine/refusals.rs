//! Bad input gets an error that names the cause, and changes nothing.

use crate::support::{At, at, next, zeroed};
use rma_engine::{IoVector, Level, Op, Rank, Result, Runtime, Scale, Shape};

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: Result<T>, phrase: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(phrase), "{message:?} lacks {phrase:?}");
}

pub fn bad_input(runtime: &Runtime) {
    let world = runtime.world();
    let memory = zeroed(&world, 100);
    let size = world.size();
    let start = at(&memory, next(&world), 0);
    let mut ones = [1_u8; 256];
    refused(start.write(Op::Put, &ones[..101]), "101 bytes at");
    refused(
        At {
            address: start.address + 100,
            ..start
        }
        .write(Op::Put, &ones[..1]),
        "unknown address",
    );
    refused(
        At {
            address: ones.as_ptr() as usize,
            ..start
        }
        .write(Op::Put, &ones[..1]),
        "unknown address",
    );
    refused(
        At {
            rank: Rank(size as u32),
            ..start
        }
        .write(Op::Put, &ones[..1]),
        "does not exist",
    );
    refused(
        start.write(Op::Accumulate(Scale::F64(1.0)), &ones[..12]),
        "whole number of 8-byte",
    );

    let level = |count, remote| Level {
        count,
        local: 8,
        remote,
    };
    for (levels, phrase) in [
        (vec![level(3, 47)], "ends after 100 bytes"),
        (vec![level(2, 16), level(2, -1 << 30)], "unknown address"),
        (vec![level(3, isize::MAX)], "overflow"),
        (vec![level(1, 8); 9], "the limit is 8"),
    ] {
        let shape = Shape {
            row: 8,
            levels: &levels,
        };
        // SAFETY: the local side is valid.
        refused(
            unsafe {
                runtime.transfer(
                    Op::Put,
                    ones.as_mut_ptr(),
                    start.rank,
                    start.address,
                    shape,
                    None,
                )
            },
            phrase,
        );
    }
    let local = [ones.as_ptr() as usize; 2];
    let remote = [start.address, start.address + 96];
    let lists = [1, 2].map(|len| IoVector {
        bytes: 8,
        local: &local[..len],
        remote: &remote[..len],
    });
    // SAFETY: as above.
    refused(
        unsafe { runtime.transfer_vectors(Op::Put, start.rank, &lists, None) },
        "ends after 4 bytes",
    );
    assert_eq!(start.get::<u8>(100), [0; 100]);

    refused(runtime.group([runtime.rank(); 2]), "listed twice");
    refused(runtime.group([]), "not in");
    refused(world.broadcast(size, &mut ones), "does not exist");
    refused(
        world.free_raw(usize::from(world.member() == 0)),
        "unknown address",
    );
    let set = world.mutexes(1).unwrap();
    refused(set.lock(Rank(0), 1), "that rank has 1");
    refused(set.unlock(Rank(0), 0), "not held");
    set.lock(runtime.rank(), 0).unwrap();
    refused(set.lock(runtime.rank(), 0), "already held by this thread");
    set.free().unwrap();
    memory.free().unwrap();
}

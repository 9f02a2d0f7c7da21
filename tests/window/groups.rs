//! Windows that only a group's members make.

use crate::support::Ring;
use harness::{Job, Mpi, on_ranks};
use mpi::ffi::{self, MPI_Group};
use mpi::traits::*;
use rma_window::{Hints, Members, MemoryLayout, Result, Window};

cases![only_the_members_call];

fn pass_round(members: Members) -> Result<()> {
    let mut window = Window::allocate(members, 1, MemoryLayout::System, &Hints::default())?;
    let me = window.rank();
    let size = window.members();
    window.superstep(|step| step.put(&me, ((me + 1) % size, 0)))?;
    assert_eq!(window.into_vec()?, [(me + size - 1) % size]);
    Ok(())
}

fn only_the_members_call(ring: &Ring) -> Result<()> {
    let ranks: Vec<_> = (0..ring.size).rev().filter(|&rank| rank != 1).collect();
    let group = ring.world.group().include(&ranks);
    refused!(
        pass_round(Members::group(&ring.world, &group, -1)),
        Argument,
        "tag"
    );
    let members = Members::group(&ring.world, &group, 3);
    if ring.me == 1 {
        refused!(pass_round(members), Argument, "not a member");
        return Ok(());
    }
    let window = Window::create(members, vec![0u8], &Hints::default())?;
    assert_eq!(
        (Some(window.rank()), window.members()),
        (group.rank(), group.size())
    );
    pass_round(members)
}

struct SessionGroup(MPI_Group);

// SAFETY: this is the group's handle.
unsafe impl AsRaw for SessionGroup {
    type Raw = MPI_Group;
    fn as_raw(&self) -> MPI_Group {
        self.0
    }
}

impl Group for SessionGroup {}

/// Starts an MPI session. Returns the group `mpi://WORLD`, and a closure that ends the session. The
/// session functions are looked up at run time, because Open MPI 4 lacks the symbols to link
/// against.
fn session_world() -> (SessionGroup, impl FnOnce()) {
    use std::ffi::{c_char, c_int, c_void};
    use std::mem::transmute;
    // In each MPI, a session's handle has the same representation as a communicator's handle.
    type Session = ffi::MPI_Comm;
    type Init = unsafe extern "C" fn(ffi::MPI_Info, ffi::MPI_Errhandler, *mut Session) -> c_int;
    type FromPset = unsafe extern "C" fn(Session, *const c_char, *mut MPI_Group) -> c_int;
    type End = unsafe extern "C" fn(*mut Session) -> c_int;
    // SAFETY: these are the functions' types in MPI 4.
    unsafe {
        let find = |name: &std::ffi::CStr| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        let init = transmute::<*mut c_void, Option<Init>>(find(c"MPI_Session_init")).unwrap();
        let from_pset =
            transmute::<*mut c_void, Option<FromPset>>(find(c"MPI_Group_from_session_pset"));
        let mut session = ffi::RSMPI_COMM_NULL;
        let mut group = ffi::RSMPI_GROUP_NULL;
        assert_eq!(
            init(ffi::RSMPI_INFO_NULL, ffi::RSMPI_ERRORS_RETURN, &mut session),
            0
        );
        assert_eq!(
            from_pset.unwrap()(session, c"mpi://WORLD".as_ptr(), &mut group),
            0
        );
        let end = transmute::<*mut c_void, Option<End>>(find(c"MPI_Session_finalize")).unwrap();
        (SessionGroup(group), move || {
            assert_eq!(end(&mut session), 0)
        })
    }
}

#[test]
fn groups_from_a_session() {
    if Mpi::is_open_mpi_4() {
        return harness::skip("Open MPI 4 has no sessions");
    }
    let jobs = [
        Job::ranks(3),
        Job::hosts("AAB"),
        Job::hosts("AAB").env("WITH_INIT", 1),
    ];
    on_ranks(jobs, || {
        let universe = std::env::var_os("WITH_INIT").and_then(|_| mpi::initialize());
        let (world, end_session) = session_world();
        let ends = world.include(&[2, 0]);
        let on_ends = || pass_round(Members::session_group(&ends, "ends"));
        if universe.is_none() {
            if ends.rank().is_some() && crate::support::is_mpich_4_0() {
                refused!(on_ends(), KnownBug, "mpi://WORLD");
            }
            pass_round(Members::session_group(&world, "all")).unwrap();
        }
        match ends.rank() {
            Some(_) => on_ends().unwrap(),
            None => refused!(on_ends(), Argument, "not a member"),
        }
        pass_round(Members::session_group(&world, "last")).unwrap();
        drop(ends);
        end_session();
    });
}

//! Domains: runs of consecutive ranks, all of one size, that share memory.

use crate::call::Call;
use crate::interface::ARMCI_Group;
use std::ffi::c_int;

/// The one kind of domain.
#[repr(C)]
pub enum armci_domain_e {
    /// Consecutive ranks that share memory. All domains have the same size.
    ARMCI_DOMAIN_SMP,
}

/// A kind of domain.
pub type armci_domain_t = c_int;

/// How the world divides into domains, for answering one call.
struct Domains {
    call: Call,
    /// The number of ranks in each domain.
    size: c_int,
    /// The number of domains.
    count: c_int,
    /// This rank's domain.
    mine: c_int,
}

impl Domains {
    #[inline]
    fn new(name: &'static str, kind: armci_domain_t) -> Domains {
        let call = Call(name);
        if kind != armci_domain_e::ARMCI_DOMAIN_SMP as c_int {
            call.fail(format_args!("unknown kind of domain {kind}"));
        }
        let runtime = &call.state().runtime;
        let size = runtime.domain_size() as c_int;
        Domains {
            call,
            size,
            count: runtime.size() as c_int / size,
            mine: runtime.rank().0 as c_int / size,
        }
    }

    /// Returns `value` if it lies in `0..end`, and otherwise ends the job.
    #[inline]
    fn check_index(&self, what: &str, value: c_int, end: c_int) -> c_int {
        if !(0..end).contains(&value) {
            self.call.fail(format_args!(
                "{what} {value} does not exist: there are {end}"
            ));
        }
        value
    }

    fn of_rank(&self, rank: c_int) -> c_int {
        let world_size = self.size * self.count;
        self.check_index("rank", rank, world_size) / self.size
    }

    /// The domain that `id` names. A negative id names this rank's domain.
    fn resolve_id(&self, id: c_int) -> c_int {
        if id < 0 {
            self.mine
        } else {
            self.check_index("domain", id, self.count)
        }
    }
}

/// The number of ranks in a domain. Here and below, a negative id names this rank's domain.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_nprocs(kind: armci_domain_t, id: c_int) -> c_int {
    let domains = Domains::new("armci_domain_nprocs", kind);
    // All domains have the same size, so the id is only checked.
    domains.resolve_id(id);
    domains.size
}

/// The domain of a world rank.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_id(kind: armci_domain_t, proc: c_int) -> c_int {
    Domains::new("armci_domain_id", kind).of_rank(proc)
}

/// The world rank of a rank of a domain.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_glob_proc_id(kind: armci_domain_t, id: c_int, rank: c_int) -> c_int {
    let domains = Domains::new("armci_domain_glob_proc_id", kind);
    let first_rank = domains.resolve_id(id) * domains.size;
    first_rank + domains.check_index("the domain's rank", rank, domains.size)
}

/// This rank's domain.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_my_id(kind: armci_domain_t) -> c_int {
    Domains::new("armci_domain_my_id", kind).mine
}

/// The number of domains.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_count(kind: armci_domain_t) -> c_int {
    Domains::new("armci_domain_count", kind).count
}

/// Whether proc is in this rank's domain.
#[unsafe(no_mangle)]
pub extern "C" fn armci_domain_same_id(kind: armci_domain_t, proc: c_int) -> c_int {
    let domains = Domains::new("armci_domain_same_id", kind);
    (domains.of_rank(proc) == domains.mine).into()
}

/// Whether proc is in this rank's domain, so that its addresses from ARMCI_Malloc are pointers here.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Same_node(proc: c_int) -> c_int {
    let runtime = &Call("ARMCI_Same_node").state().runtime;
    let size = runtime.domain_size() as u32;
    let their_domain = proc as u32 / size;
    let own_domain = runtime.rank().0 / size;
    (their_domain == own_domain).into()
}

/// Returns 1: global memory always comes from ARMCI_Malloc.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Uses_shm() -> c_int {
    1
}

/// As ARMCI_Uses_shm, for any group.
#[unsafe(no_mangle)]
pub extern "C" fn PARMCI_Uses_shm_grp(_group: *mut ARMCI_Group) -> c_int {
    PARMCI_Uses_shm()
}

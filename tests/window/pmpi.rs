//! MPI's profiling interface: this binary defines some MPI functions, and so sees their arguments.

use mpi::Address;
use mpi::ffi::{self, MPI_Datatype, MPI_Group, MPI_Op, MPI_Request, MPI_Status, MPI_Win};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// A call, with the datatypes or the assertion that it carried.
#[derive(Clone, Debug, Default)]
pub struct Call {
    pub name: &'static str,
    pub elements: Vec<MPI_Datatype>,
    pub modes: u32,
}

thread_local! {
    static LOG: RefCell<Option<Vec<Call>>> = const { RefCell::new(None) };
    static FREED_REQUESTS: Cell<usize> = const { Cell::new(0) };
    /// The name of an MPI function, and an error code. The next call of that function returns the
    /// error, without reaching MPI.
    pub static FAULT: Cell<Option<(&'static str, u32)>> = const { Cell::new(None) };
}

/// The number of calls of `MPI_Win_free`, on all threads.
pub static FREED_WINDOWS: AtomicUsize = AtomicUsize::new(0);

pub fn record<R>(body: impl FnOnce() -> R) -> (R, Vec<Call>) {
    LOG.set(Some(Vec::new()));
    (body(), LOG.take().unwrap())
}

pub fn freed_requests() -> usize {
    FREED_REQUESTS.get()
}

/// The predefined type from which `rma-window` built `datatype`.
fn element(datatype: MPI_Datatype) -> MPI_Datatype {
    let mut ints = 0;
    let mut addresses = 0;
    let mut types = 0;
    let mut combiner = 0;
    // SAFETY: the datatype is live, and the lists have the lengths that MPI gave.
    unsafe {
        ffi::MPI_Type_get_envelope(
            datatype,
            &mut ints,
            &mut addresses,
            &mut types,
            &mut combiner,
        );
        if types == 0 {
            return datatype;
        }
        assert_eq!(types, 1);
        let mut a = vec![0; ints as usize];
        let mut b = vec![0; addresses as usize];
        let mut old = datatype;
        ffi::MPI_Type_get_contents(
            datatype,
            ints,
            addresses,
            1,
            a.as_mut_ptr(),
            b.as_mut_ptr(),
            &mut old,
        );
        element(old)
    }
}

fn note(name: &'static str, datatypes: &[MPI_Datatype], modes: c_int) -> Option<c_int> {
    FREED_REQUESTS.set(FREED_REQUESTS.get() + usize::from(name == "MPI_Request_free"));
    FREED_WINDOWS.fetch_add(usize::from(name == "MPI_Win_free"), SeqCst);
    LOG.with_borrow_mut(|log| {
        if let Some(log) = log {
            let elements = datatypes.iter().copied().map(element).collect();
            log.push(Call {
                name,
                elements,
                modes: modes as u32,
            });
        }
    });
    let fault = FAULT.get().filter(|fault| fault.0 == name)?;
    FAULT.set(None);
    Some(fault.1 as c_int)
}

macro_rules! intercept {
    ($($name:ident($($argument:ident: $type:ty),*) $datatypes:tt $modes:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            unsafe extern "C" {
                #[link_name = concat!("P", stringify!($name))]
                fn real($($argument: $type),*) -> c_int;
            }
            // SAFETY: the arguments are the caller's.
            note(stringify!($name), &$datatypes, $modes).unwrap_or_else(|| unsafe { real($($argument),*) })
        }
    )*};
}

type Buffer = *mut c_void;
type Type = MPI_Datatype;
type Request = *mut MPI_Request;

intercept! {
    MPI_Put(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, w: MPI_Win) [t, u] 0;
    MPI_Get(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, w: MPI_Win) [t, u] 0;
    MPI_Rput(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, w: MPI_Win,
        q: Request) [t, u] 0;
    MPI_Rget(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, w: MPI_Win,
        q: Request) [t, u] 0;
    MPI_Accumulate(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, o: MPI_Op,
        w: MPI_Win) [t, u] 0;
    MPI_Raccumulate(a: Buffer, n: c_int, t: Type, r: c_int, d: Address, m: c_int, u: Type, o: MPI_Op,
        w: MPI_Win, q: Request) [t, u] 0;
    MPI_Get_accumulate(a: Buffer, n: c_int, t: Type, b: Buffer, k: c_int, v: Type, r: c_int,
        d: Address, m: c_int, u: Type, o: MPI_Op, w: MPI_Win) [t, v, u] 0;
    MPI_Rget_accumulate(a: Buffer, n: c_int, t: Type, b: Buffer, k: c_int, v: Type, r: c_int,
        d: Address, m: c_int, u: Type, o: MPI_Op, w: MPI_Win, q: Request) [t, v, u] 0;
    MPI_Fetch_and_op(a: Buffer, b: Buffer, t: Type, r: c_int, d: Address, o: MPI_Op, w: MPI_Win) [t] 0;
    MPI_Compare_and_swap(a: Buffer, b: Buffer, c: Buffer, t: Type, r: c_int, d: Address,
        w: MPI_Win) [t] 0;
    MPI_Win_fence(modes: c_int, w: MPI_Win) [] modes;
    MPI_Win_post(g: MPI_Group, modes: c_int, w: MPI_Win) [] modes;
    MPI_Win_start(g: MPI_Group, modes: c_int, w: MPI_Win) [] modes;
    MPI_Win_lock(k: c_int, r: c_int, modes: c_int, w: MPI_Win) [] modes;
    MPI_Win_lock_all(modes: c_int, w: MPI_Win) [] modes;
    MPI_Win_flush(r: c_int, w: MPI_Win) [] 0;
    MPI_Win_free(w: *mut MPI_Win) [] 0;
    MPI_Wait(q: Request, s: *mut MPI_Status) [] 0;
    MPI_Test(q: Request, done: *mut c_int, s: *mut MPI_Status) [] 0;
    MPI_Request_free(q: Request) [] 0;
    MPI_Reduce_local(a: Buffer, b: Buffer, n: c_int, t: Type, o: MPI_Op) [] 0;
}

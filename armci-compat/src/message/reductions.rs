//! The exported reductions. Each only picks a group, a scope and a type for `arithmetic`.
//!
//! Where a comment here says the world, ComEx's interface takes the default group.

use super::arithmetic::{reduce, select};
use super::scope::{SCOPE_ALL, SCOPE_NODE};
use crate::call::Call;
use crate::interface::{ARMCI_Group, armci_type_e::*};
use std::ffi::{c_char, c_double, c_float, c_int, c_long, c_longlong, c_void};

/// Reduces x over a scope of the world, in place. The operator is matched by its start: + * max min
/// absmax absmin, && || land lor (logical), & | band bor or (bitwise). Integers wrap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_gop_scope(
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
) {
    let call = Call("armci_msg_gop_scope");
    // SAFETY: C passes `n` elements of `datatype` at `x`, and a string at `op`.
    unsafe { reduce(call, &call.implied_group(), scope, x, n, op, datatype) }
}

/// As armci_msg_gop_scope, over a scope of a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_gop_scope(
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_gop_scope");
    // SAFETY: C passes a group, `n` elements of `datatype` at `x`, and a string at `op`.
    unsafe { reduce(call, &call.group(group), scope, x, n, op, datatype) }
}

/// As armci_msg_gop_scope: every rank of the scope gets the result.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_reduce_scope(
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
) {
    let call = Call("armci_msg_reduce_scope");
    // SAFETY: C passes `n` elements of `datatype` at `x`, and a string at `op`.
    unsafe { reduce(call, &call.implied_group(), scope, x, n, op, datatype) }
}

/// As armci_msg_reduce_scope, over the world.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_reduce(
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
) {
    let call = Call("armci_msg_reduce");
    // SAFETY: C passes `n` elements of `datatype` at `x`, and a string at `op`.
    unsafe { reduce(call, &call.implied_group(), SCOPE_ALL, x, n, op, datatype) }
}

/// Over a scope of the default group, gives every rank the record of n bytes whose leading value is
/// the "min" or "max" among those who contribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_sel_scope(
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
    contribute: c_int,
) {
    let call = Call("armci_msg_sel_scope");
    // SAFETY: C passes a record of `n` bytes at `x`, and a string at `op`.
    unsafe { select(call, scope, x, n, op, datatype, contribute != 0) }
}

/// As armci_msg_sel_scope, over the whole default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_sel(
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
    contribute: c_int,
) {
    let call = Call("armci_msg_sel");
    // SAFETY: C passes a record of `n` bytes at `x`, and a string at `op`.
    unsafe { select(call, SCOPE_ALL, x, n, op, datatype, contribute != 0) }
}

/// Reduces ints over the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_igop(x: *mut c_int, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_igop");
    // SAFETY: C passes `n` ints at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.default_group(),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_INT as c_int,
        )
    }
}

/// Reduces longs over the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_lgop(x: *mut c_long, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_lgop");
    // SAFETY: C passes `n` longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.default_group(),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_LONG as c_int,
        )
    }
}

/// Reduces long longs over the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_llgop(x: *mut c_longlong, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_llgop");
    // SAFETY: C passes `n` long longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.default_group(),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_LONG_LONG as c_int,
        )
    }
}

/// Reduces floats over the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_fgop(x: *mut c_float, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_fgop");
    // SAFETY: C passes `n` floats at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.default_group(),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_FLOAT as c_int,
        )
    }
}

/// Reduces doubles over the default group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_dgop(x: *mut c_double, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_dgop");
    // SAFETY: C passes `n` doubles at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.default_group(),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_DOUBLE as c_int,
        )
    }
}

/// Reduces ints over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_igop(
    x: *mut c_int,
    n: c_int,
    op: *mut c_char,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_igop");
    // SAFETY: C passes a group, `n` ints at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.group(group),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_INT as c_int,
        )
    }
}

/// Reduces longs over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_lgop(
    x: *mut c_long,
    n: c_int,
    op: *mut c_char,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_lgop");
    // SAFETY: C passes a group, `n` longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.group(group),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_LONG as c_int,
        )
    }
}

/// Reduces long longs over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_llgop(
    x: *mut c_longlong,
    n: c_int,
    op: *mut c_char,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_llgop");
    // SAFETY: C passes a group, `n` long longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.group(group),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_LONG_LONG as c_int,
        )
    }
}

/// Reduces floats over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_fgop(
    x: *mut c_float,
    n: c_int,
    op: *mut c_char,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_fgop");
    // SAFETY: C passes a group, `n` floats at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.group(group),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_FLOAT as c_int,
        )
    }
}

/// Reduces doubles over a group.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_group_dgop(
    x: *mut c_double,
    n: c_int,
    op: *mut c_char,
    group: *mut ARMCI_Group,
) {
    let call = Call("armci_msg_group_dgop");
    // SAFETY: C passes a group, `n` doubles at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.group(group),
            SCOPE_ALL,
            x.cast(),
            n,
            op,
            ARMCI_DOUBLE as c_int,
        )
    }
}

/// Reduces ints over this rank's domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_igop(x: *mut c_int, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_clus_igop");
    // SAFETY: C passes `n` ints at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.state().world,
            SCOPE_NODE,
            x.cast(),
            n,
            op,
            ARMCI_INT as c_int,
        )
    }
}

/// Reduces longs over this rank's domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_lgop(x: *mut c_long, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_clus_lgop");
    // SAFETY: C passes `n` longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.state().world,
            SCOPE_NODE,
            x.cast(),
            n,
            op,
            ARMCI_LONG as c_int,
        )
    }
}

/// Reduces long longs over this rank's domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_llgop(x: *mut c_longlong, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_clus_llgop");
    // SAFETY: C passes `n` long longs at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.state().world,
            SCOPE_NODE,
            x.cast(),
            n,
            op,
            ARMCI_LONG_LONG as c_int,
        )
    }
}

/// Reduces floats over this rank's domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_fgop(x: *mut c_float, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_clus_fgop");
    // SAFETY: C passes `n` floats at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.state().world,
            SCOPE_NODE,
            x.cast(),
            n,
            op,
            ARMCI_FLOAT as c_int,
        )
    }
}

/// Reduces doubles over this rank's domain.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn armci_msg_clus_dgop(x: *mut c_double, n: c_int, op: *mut c_char) {
    let call = Call("armci_msg_clus_dgop");
    // SAFETY: C passes `n` doubles at `x`, and a string at `op`.
    unsafe {
        reduce(
            call,
            &call.state().world,
            SCOPE_NODE,
            x.cast(),
            n,
            op,
            ARMCI_DOUBLE as c_int,
        )
    }
}

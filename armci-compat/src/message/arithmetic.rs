//! The operators and element types of reductions.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::armci_type_e;
use bytemuck::Pod;
use rma_engine::Group;
use std::ffi::{c_char, c_int, c_void};

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Sum,
    Product,
    Max,
    Min,
    AbsMax,
    AbsMin,
    And,
    Or,
    BitAnd,
    BitOr,
}

/// Matched by prefix and in order, since Fortran pads its strings and `&` starts `&&`.
const OPERATORS: [(&str, Operator); 15] = [
    ("+", Operator::Sum),
    ("*", Operator::Product),
    ("max", Operator::Max),
    ("min", Operator::Min),
    ("absmax", Operator::AbsMax),
    ("absmin", Operator::AbsMin),
    ("&&", Operator::And),
    ("land", Operator::And),
    ("||", Operator::Or),
    ("lor", Operator::Or),
    ("&", Operator::BitAnd),
    ("band", Operator::BitAnd),
    ("|", Operator::BitOr),
    ("bor", Operator::BitOr),
    ("or", Operator::BitOr),
];

type Combine<T> = fn(T, T) -> T;

trait Number: Pod + PartialOrd + From<bool> {
    const BITWISE: Option<[Combine<Self>; 2]>;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn magnitude(self) -> Self;
}

macro_rules! number {
    ($($type:ty),*: $bitwise:expr, $plus:expr, $times:expr, $magnitude:expr) => {$(
        impl Number for $type {
            const BITWISE: Option<[Combine<Self>; 2]> = $bitwise;
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            fn magnitude(self) -> Self {
                $magnitude(self)
            }
        }
    )*};
}
number!(i32, i64: Some([|a, b| a & b, |a, b| a | b]), Self::wrapping_add, Self::wrapping_mul, Self::wrapping_abs);
number!(f32, f64: None, std::ops::Add::add, std::ops::Mul::mul, Self::abs);

/// Calls a function that is generic over [`Number`], for the type that C names.
macro_rules! for_type {
    ($call:ident, $datatype:ident, $function:ident $arguments:tt) => {{
        use armci_type_e::*;
        match [ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE].into_iter().find(|&known| known as c_int == $datatype) {
            Some(ARMCI_INT) => $function::<i32> $arguments,
            Some(ARMCI_LONG | ARMCI_LONG_LONG) => $function::<i64> $arguments,
            Some(ARMCI_FLOAT) => $function::<f32> $arguments,
            Some(ARMCI_DOUBLE) => $function::<f64> $arguments,
            None => $call.fail(format_args!("unknown type {}", $datatype)),
        }
    }};
}

unsafe fn operator(call: Call, name: *mut c_char) -> Operator {
    // SAFETY: `name` ends in NUL, and is read before this returns.
    let name = unsafe { call.text("op", name) };
    let found = OPERATORS
        .iter()
        .find(|(prefix, _)| name.starts_with(prefix.as_bytes()));
    found
        .unwrap_or_else(|| {
            call.fail(format_args!(
                "unknown operator {:?}",
                String::from_utf8_lossy(name)
            ))
        })
        .1
}

pub(super) unsafe fn reduce(
    call: Call,
    entry: &GroupEntry,
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
) {
    let _entered = call.enter();
    if let Some(group) = call.scope(entry, scope) {
        // SAFETY: `op` ends in NUL.
        let (len, operator) = (call.count("the count", n), unsafe { operator(call, op) });
        if group.runtime().is_checking() {
            let mine = [operator as c_int, datatype, !(operator as c_int), !datatype];
            let mut greatest = mine;
            call.unwrap(group.all_reduce(&mut greatest, c_int::max));
            if greatest != mine {
                call.fail("mismatched collectives: the ranks pass different operators or types");
            }
        }
        // SAFETY: `x` has `len` elements of `datatype`, for which the macro picks the Rust type.
        unsafe { for_type!(call, datatype, reduce_as(call, group, x, len, operator)) }
    }
}

unsafe fn reduce_as<T: Number>(
    call: Call,
    group: &Group,
    x: *mut c_void,
    len: usize,
    operator: Operator,
) {
    use Operator::*;
    // SAFETY: `x` has `len` elements of `T`, which nothing else uses during the call.
    let values = unsafe { call.array_mut("x", x.cast::<T>(), len) };
    match operator {
        AbsMax | AbsMin => values
            .iter_mut()
            .for_each(|value| *value = value.magnitude()),
        And | Or => values
            .iter_mut()
            .for_each(|value| *value = T::from(*value != T::zeroed())),
        _ => {}
    }
    call.unwrap(match (operator, T::BITWISE) {
        (Sum, _) => group.all_reduce(values, T::plus),
        (Product, _) => group.all_reduce(values, T::times),
        (Max | AbsMax | Or, _) => group.all_reduce(values, |a, b| if b > a { b } else { a }),
        (Min | AbsMin | And, _) => group.all_reduce(values, |a, b| if b < a { b } else { a }),
        (BitAnd, Some([and, _])) => group.all_reduce(values, and),
        (BitOr, Some([_, or])) => group.all_reduce(values, or),
        (BitAnd | BitOr, None) => call.fail("a bitwise operator needs an integer type"),
    });
}

pub(super) unsafe fn select(
    call: Call,
    scope: c_int,
    x: *mut c_void,
    n: c_int,
    op: *mut c_char,
    datatype: c_int,
    contributes: bool,
) {
    let _entered = call.enter();
    // SAFETY: `x` has `n` bytes that nothing else uses during the call, and `op` ends in NUL.
    let (record, operator) = unsafe {
        (
            call.array_mut("x", x.cast::<u8>(), call.count("the size", n)),
            operator(call, op),
        )
    };
    if !matches!(operator, Operator::Max | Operator::Min) {
        call.fail("the operator must be \"min\" or \"max\"");
    }
    if let Some(group) = call.scope(&call.default_group(), scope) {
        for_type!(
            call,
            datatype,
            select_as(call, group, record, operator == Operator::Max, contributes)
        )
    }
}

/// Among equal values, the first member's record wins. If nobody contributes, nothing changes.
fn select_as<T: Number>(
    call: Call,
    group: &Group,
    record: &mut [u8],
    greatest: bool,
    contributes: bool,
) {
    const NOBODY: u64 = u64::MAX;
    let Some(leading) = record.get(..size_of::<T>()) else {
        call.fail(format_args!(
            "a record of {} bytes is shorter than its type",
            record.len()
        ))
    };
    let mut bid = [
        0,
        if contributes {
            group.member() as u64
        } else {
            NOBODY
        },
    ];
    bytemuck::bytes_of_mut(&mut bid[0])[..size_of::<T>()].copy_from_slice(leading);
    let value = |bid: [u64; 2]| {
        bytemuck::pod_read_unaligned::<T>(&bytemuck::bytes_of(&bid[0])[..size_of::<T>()])
    };
    let beats = |a: [u64; 2], b: [u64; 2]| {
        a[1] != NOBODY
            && if greatest {
                value(a) > value(b)
            } else {
                value(a) < value(b)
            }
    };
    call.unwrap(group.all_reduce(std::slice::from_mut(&mut bid), |a, b| {
        if beats(b, a) || (!beats(a, b) && b[1] < a[1]) {
            b
        } else {
            a
        }
    }));
    if bid[1] != NOBODY {
        call.unwrap(group.broadcast(bid[1] as usize, record));
    }
}

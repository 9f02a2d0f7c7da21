//! The operators and element types of reductions.

use crate::call::Call;
use crate::group::GroupEntry;
use crate::interface::armci_type_e;
use bytemuck::{Pod, Zeroable};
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

/// The operators' names. A caller's string need only start with a name, since Fortran pads its
/// strings. The first match wins, so `&&` stands before `&`, and `||` before `|`.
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

/// The bitwise operators of an integer type.
struct Bitwise<T> {
    and: Combine<T>,
    or: Combine<T>,
}

/// An element type of reductions.
trait Number: Pod + PartialOrd + From<bool> {
    /// `None` for a floating-point type.
    const BITWISE: Option<Bitwise<Self>>;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn magnitude(self) -> Self;
}

macro_rules! number {
    ($($type:ty),* {
        bitwise: $bitwise:expr,
        plus: $plus:expr,
        times: $times:expr,
        magnitude: $magnitude:expr,
    }) => {$(
        impl Number for $type {
            const BITWISE: Option<Bitwise<Self>> = $bitwise;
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

number! {
    i32, i64 {
        bitwise: Some(Bitwise { and: |a, b| a & b, or: |a, b| a | b }),
        plus: Self::wrapping_add,
        times: Self::wrapping_mul,
        magnitude: Self::wrapping_abs,
    }
}

number! {
    f32, f64 {
        bitwise: None,
        plus: std::ops::Add::add,
        times: std::ops::Mul::mul,
        magnitude: Self::abs,
    }
}

/// Calls a function that is generic over [`Number`], for the type that C names.
macro_rules! for_type {
    ($call:ident, $datatype:ident, $function:ident $arguments:tt) => {{
        use armci_type_e::*;
        let types = [ARMCI_INT, ARMCI_LONG, ARMCI_LONG_LONG, ARMCI_FLOAT, ARMCI_DOUBLE];
        match types.into_iter().find(|&known| known as c_int == $datatype) {
            Some(ARMCI_INT) => $function::<i32> $arguments,
            Some(ARMCI_LONG | ARMCI_LONG_LONG) => $function::<i64> $arguments,
            Some(ARMCI_FLOAT) => $function::<f32> $arguments,
            Some(ARMCI_DOUBLE) => $function::<f64> $arguments,
            None => $call.fail(format_args!("unknown type {}", $datatype)),
        }
    }};
}

/// # Safety
/// `name` ends in NUL.
unsafe fn parse_operator(call: Call, name: *mut c_char) -> Operator {
    // SAFETY: `name` ends in NUL, and is read before this returns.
    let name = unsafe { call.text("op", name) };
    for &(prefix, operator) in &OPERATORS {
        if name.starts_with(prefix.as_bytes()) {
            return operator;
        }
    }
    let name = String::from_utf8_lossy(name);
    call.fail(format_args!("unknown operator {name:?}"))
}

/// Ends the job unless all members pass the same operator and type. Collective.
fn require_same_arguments(call: Call, group: &Group, operator: Operator, datatype: c_int) {
    // The greatest complement belongs to the least value. So a single reduction finds both the
    // greatest and the least of each argument, and they equal ours only if all members agree.
    let mine = [operator as c_int, datatype, !(operator as c_int), !datatype];
    let mut greatest = mine;
    call.unwrap(group.all_reduce(&mut greatest, c_int::max));
    if greatest != mine {
        call.fail("mismatched collectives: the ranks pass different operators or types");
    }
}

/// Reduces `x` in place, over a scope of a group. Collective over the scope.
///
/// # Safety
/// `x` has `n` elements of `datatype`, and `op` ends in NUL.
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
    let Some(group) = call.scope(entry, scope) else {
        return;
    };
    let len = call.count("the count", n);
    // SAFETY: `op` ends in NUL.
    let operator = unsafe { parse_operator(call, op) };
    if group.runtime().is_checking() {
        require_same_arguments(call, group, operator, datatype);
    }
    // SAFETY: `x` has `len` elements of `datatype`, for which the macro picks the Rust type.
    unsafe { for_type!(call, datatype, reduce_as(call, group, x, len, operator)) }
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
    // Four operators are a maximum or a minimum of converted values: of magnitudes, or of 0 and 1.
    match operator {
        AbsMax | AbsMin => {
            for value in values.iter_mut() {
                *value = value.magnitude();
            }
        }
        And | Or => {
            for value in values.iter_mut() {
                *value = T::from(*value != T::zeroed());
            }
        }
        _ => {}
    }
    call.unwrap(match (operator, T::BITWISE) {
        (Sum, _) => group.all_reduce(values, T::plus),
        (Product, _) => group.all_reduce(values, T::times),
        (Max | AbsMax | Or, _) => group.all_reduce(values, |a, b| if b > a { b } else { a }),
        (Min | AbsMin | And, _) => group.all_reduce(values, |a, b| if b < a { b } else { a }),
        (BitAnd, Some(bitwise)) => group.all_reduce(values, bitwise.and),
        (BitOr, Some(bitwise)) => group.all_reduce(values, bitwise.or),
        (BitAnd | BitOr, None) => call.fail("a bitwise operator needs an integer type"),
    });
}

/// Gives every rank the record whose leading value is the greatest or the least, among the ranks that
/// contribute. Collective over a scope of the default group.
///
/// # Safety
/// `x` has `n` bytes, and `op` ends in NUL.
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
    // SAFETY: `x` has `n` bytes that nothing else uses during the call.
    let record = unsafe { call.array_mut("x", x.cast::<u8>(), call.count("the size", n)) };
    // SAFETY: `op` ends in NUL.
    let operator = unsafe { parse_operator(call, op) };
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

/// What one member offers in a selection.
#[derive(Clone, Copy)]
#[repr(C)]
struct Candidate {
    /// Starts with the bytes of the record's leading value, whatever its type.
    value_bits: u64,
    /// The member that has the record, or `NOBODY` if the member does not contribute.
    member: u64,
}

const NOBODY: u64 = u64::MAX;

// SAFETY: both fields are integers.
unsafe impl Zeroable for Candidate {}
// SAFETY: both fields are integers, and they leave no padding.
unsafe impl Pod for Candidate {}

impl Candidate {
    fn value<T: Number>(self) -> T {
        bytemuck::pod_read_unaligned(&self.value_bits.to_ne_bytes()[..size_of::<T>()])
    }

    /// Whether this candidate contributes, and has a strictly better value than `other`.
    fn beats<T: Number>(self, other: Candidate, greatest: bool) -> bool {
        if self.member == NOBODY {
            false
        } else if greatest {
            self.value::<T>() > other.value::<T>()
        } else {
            self.value::<T>() < other.value::<T>()
        }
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
    let Some(leading) = record.get(..size_of::<T>()) else {
        call.fail(format_args!(
            "a record of {} bytes is shorter than its type",
            record.len()
        ))
    };
    let mut value_bytes = [0; size_of::<u64>()];
    value_bytes[..size_of::<T>()].copy_from_slice(leading);
    let mut winner = Candidate {
        value_bits: u64::from_ne_bytes(value_bytes),
        member: if contributes {
            group.member() as u64
        } else {
            NOBODY
        },
    };
    let better = |a: Candidate, b: Candidate| {
        if b.beats::<T>(a, greatest) {
            b
        } else if a.beats::<T>(b, greatest) {
            a
        } else {
            // The lower member wins. `NOBODY` is the highest number, so it loses to any member.
            if b.member < a.member { b } else { a }
        }
    };
    call.unwrap(group.all_reduce(std::slice::from_mut(&mut winner), better));
    if winner.member != NOBODY {
        call.unwrap(group.broadcast(winner.member as usize, record));
    }
}

//! Turns the contraction of one tile into products of matrices.

use super::indices::{A, B, C, Role};
use crate::geometry::tile::advance;
use crate::storage::memory::{self, Buffer, Memory};
use crate::{Axes, MAX_AXES};

/// Matrices with a side shorter than this are worth a copy that makes it longer.
const SHORT: usize = 48;

/// The start of a matrix, and the bytes from one row and one column to the next.
pub(super) type Matrix = (*mut u8, isize, isize);

/// Takes the sizes `[m, k, n]`, whether this is the first product for these cells, and `[a, b, c]`.
type Multiply<'a> = dyn Fn([usize; 3], bool, [Matrix; 3]) + 'a;

/// One index of a tile, or several that step through memory as one.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub role: Role,
    pub len: usize,
    /// In bytes, for each operand that has the index.
    pub strides: [Option<isize>; 3],
}

impl Loop {
    fn stride(&self, operand: usize) -> isize {
        self.strides[operand].unwrap_or(0)
    }
}

/// Joins each loop with the next where that continues it in every operand.
fn fuse(loops: &mut Vec<Loop>) {
    loops.retain(|each| each.len > 1);
    loops.dedup_by(|inner, outer| {
        let span = inner
            .strides
            .map(|stride| Some(stride? * inner.len as isize));
        let continues = span == outer.strides;
        if continues {
            *outer = Loop {
                len: outer.len * inner.len,
                ..*inner
            };
        }
        continues
    });
}

/// Takes out the longest loop of `role`, which becomes a side of the matrices.
fn take_side(loops: &mut Vec<Loop>, role: Role) -> Loop {
    let longest = (0..loops.len())
        .filter(|&i| loops[i].role == role)
        .max_by_key(|&i| loops[i].len);
    longest.map_or(
        Loop {
            role,
            len: 1,
            strides: [None; 3],
        },
        |i| loops.remove(i),
    )
}

pub(super) struct Kernel<'a> {
    multiply: &'a Multiply<'a>,
    element: usize,
    /// Whether a first product ignores the result's old values.
    overwrites: bool,
    packed: [Buffer; 3],
}

impl<'a> Kernel<'a> {
    pub fn new(multiply: &'a Multiply<'a>, element: usize, overwrites: bool) -> Self {
        Kernel {
            multiply,
            element,
            overwrites,
            packed: Default::default(),
        }
    }

    /// # Safety
    /// The operands at `starts` are valid for `loops`, and nothing else uses or aliases the result.
    pub unsafe fn run(&mut self, mut loops: Vec<Loop>, starts: [*mut u8; 3], first: bool) {
        fuse(&mut loops);
        if !self.needs_packing(&loops) {
            return self.products(loops, starts, first);
        }
        let sides = [A, B, C].map(|operand| self.pack(&mut loops, operand, starts[operand]));
        let copy = |from: &Memory, to: &Memory, (shape, ndim): (Axes<usize>, usize)| {
            // SAFETY: one side is an operand's tile, and the other a buffer with room for it.
            unsafe { memory::copy(from, to, &shape[..ndim], self.element) }
        };
        let read = if first && self.overwrites { 2 } else { 3 };
        (sides[..read].iter()).for_each(|(given, packed, shape)| copy(given, packed, *shape));
        fuse(&mut loops);
        self.products(loops, sides.map(|(_, packed, _)| packed.start), first);
        let (given, packed, shape) = sides[C];
        copy(&packed, &given, shape);
    }

    /// Whether the loops would make many products that are small, or whose result is scattered.
    fn needs_packing(&self, loops: &[Loop]) -> bool {
        if loops
            .windows(2)
            .all(|pair| pair[0].role != pair[1].role || pair[0].role == Role::Batch)
        {
            return false;
        }
        let mut rest = loops.to_vec();
        let sides = [Role::Row, Role::Column, Role::Summed].map(|role| take_side(&mut rest, role));
        let could_grow = |side: &Loop| rest.iter().any(|other| other.role == side.role);
        let dense = |each: &Loop| each.stride(C).unsigned_abs() == self.element;
        sides
            .iter()
            .any(|side| side.len < SHORT && could_grow(side))
            || rest.iter().any(dense)
    }

    /// Gives `operand` dense strides in the order of `loops`. Returns its old memory, its new memory
    /// in a buffer, and their shape.
    fn pack(
        &mut self,
        loops: &mut [Loop],
        operand: usize,
        start: *mut u8,
    ) -> (Memory, Memory, (Axes<usize>, usize)) {
        let mut own: Vec<_> = loops
            .iter_mut()
            .filter(|each| each.strides[operand].is_some())
            .collect();
        let (mut given, mut shape) = (
            Memory {
                start,
                strides: [0; MAX_AXES],
            },
            [1; MAX_AXES],
        );
        for (axis, each) in own.iter().enumerate() {
            (given.strides[axis], shape[axis]) = (each.stride(operand), each.len);
        }
        let start = self.packed[operand].reserve(shape.iter().product::<usize>() * self.element);
        let packed = Memory::dense(start, &shape[..own.len()], self.element);
        (own.iter_mut().zip(packed.strides))
            .for_each(|(each, stride)| each.strides[operand] = Some(stride));
        (given, packed, (shape, own.len()))
    }

    fn products(&self, mut loops: Vec<Loop>, starts: [*mut u8; 3], first: bool) {
        let [m, k, n] =
            [Role::Row, Role::Summed, Role::Column].map(|role| take_side(&mut loops, role));
        let lens: Vec<_> = loops.iter().map(|each| each.len).collect();
        let (mut at, mut more) = (vec![0; loops.len()], true);
        while more {
            let places = || loops.iter().zip(&at);
            let matrices = [(A, m, k), (B, k, n), (C, m, n)].map(|(i, down, across)| {
                let offset = places()
                    .map(|(each, &at)| each.stride(i) * at as isize)
                    .sum();
                // The stride of a side of length 1 is free. `gemm` goes by it to pick its kernel.
                let span = [down, across].map(|side| side.stride(i).abs() * side.len as isize);
                let free = span[0].max(span[1]).max(self.element as isize);
                let stride = |side: Loop| if side.len == 1 { free } else { side.stride(i) };
                (
                    starts[i].wrapping_offset(offset),
                    stride(down),
                    stride(across),
                )
            });
            let first = first && places().all(|(each, &at)| each.role != Role::Summed || at == 0);
            (self.multiply)([m.len, k.len, n.len], first, matrices);
            more = advance(&mut at, &lens);
        }
    }
}

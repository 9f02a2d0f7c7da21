//! Turns the contraction of one tile into products of matrices.

use super::indices::{A, B, C, Role};
use crate::geometry::tile::advance;
use crate::storage::memory::{self, Buffer, Memory};
use crate::{Axes, MAX_AXES};

/// Matrices with a side shorter than this are worth a copy that makes it longer.
const SHORT: usize = 48;

/// The start of a matrix, and the bytes from one row and one column to the next.
pub(super) type Matrix = (*mut u8, isize, isize);

/// What a product does with the result's old values.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Old {
    Ignored,
    /// By the caller's `beta`.
    Scaled,
    Kept,
}

/// Takes the sizes `[m, k, n]`, the use of the old values, and `[a, b, c]`.
type Multiply<'a> = dyn Fn([usize; 3], Old, [Matrix; 3]) + 'a;

/// One index of a tile, or several that step through memory as one.
#[derive(Clone, Copy)]
pub(super) struct Loop {
    pub role: Role,
    pub len: usize,
    /// In bytes, for each operand that has the index.
    pub strides: [Option<isize>; 3],
}

impl Loop {
    pub fn stride(&self, operand: usize) -> isize {
        self.strides[operand].unwrap_or(0)
    }
}

/// Joins each loop with the next where that continues it in every operand.
pub(super) fn fuse(loops: &mut Vec<Loop>) {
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

/// An operand's tile where it is, and in a dense buffer.
pub(super) struct Packing {
    pub given: Memory,
    pub packed: Memory,
    shape: Axes<usize>,
    ndim: usize,
}

impl Packing {
    /// Gives `operand` dense strides in the order of `loops`, and room in `buffer`. It copies nothing.
    pub fn new(
        loops: &mut [Loop],
        operand: usize,
        start: *mut u8,
        buffer: &mut Buffer,
        element: usize,
    ) -> Packing {
        let mut own: Vec<_> = (loops.iter_mut())
            .filter(|each| each.strides[operand].is_some())
            .collect();
        let mut given = Memory {
            start,
            strides: [0; MAX_AXES],
        };
        let mut shape = [1; MAX_AXES];
        for (axis, each) in own.iter().enumerate() {
            (given.strides[axis], shape[axis]) = (each.stride(operand), each.len);
        }
        let start = buffer.reserve(shape.iter().product::<usize>() * element);
        let packed = Memory::dense(start, &shape[..own.len()], element);
        (own.iter_mut().zip(packed.strides))
            .for_each(|(each, stride)| each.strides[operand] = Some(stride));
        Packing {
            given,
            packed,
            shape,
            ndim: own.len(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.ndim]
    }
}

pub(super) struct Kernel<'a> {
    multiply: &'a Multiply<'a>,
    pub element: usize,
    packed: [Buffer; 3],
}

impl<'a> Kernel<'a> {
    pub fn new(multiply: &'a Multiply<'a>, element: usize) -> Self {
        Kernel {
            multiply,
            element,
            packed: Default::default(),
        }
    }

    /// # Safety
    /// The operands at `starts` are valid for `loops`, and nothing else uses or aliases the result.
    pub unsafe fn run(&mut self, mut loops: Vec<Loop>, starts: [*mut u8; 3], old: Old) {
        fuse(&mut loops);
        if !self.needs_packing(&loops) {
            return self.products(loops, starts, old);
        }
        let element = self.element;
        let sides =
            [A, B, C].map(|i| Packing::new(&mut loops, i, starts[i], &mut self.packed[i], element));
        for side in &sides[..if old == Old::Ignored { 2 } else { 3 }] {
            // SAFETY: the buffer has room for the operand's tile.
            unsafe { memory::copy(&side.given, &side.packed, side.shape(), element) };
        }
        fuse(&mut loops);
        self.products(loops, sides.each_ref().map(|side| side.packed.start), old);
        let result = &sides[C];
        // SAFETY: the buffer holds the result's tile.
        unsafe { memory::copy(&result.packed, &result.given, result.shape(), element) };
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

    fn products(&self, mut loops: Vec<Loop>, starts: [*mut u8; 3], old: Old) {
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
            let first = places().all(|(each, &at)| each.role != Role::Summed || at == 0);
            (self.multiply)(
                [m.len, k.len, n.len],
                if first { old } else { Old::Kept },
                matrices,
            );
            more = advance(&mut at, &lens);
        }
    }
}

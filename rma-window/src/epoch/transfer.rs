//! Turns a checked transfer into MPI calls. The one place that avoids the operations' bugs.

use crate::layout::{Layout, Piece, common_piece_len};
use crate::raw::{Datatype, DerivedType, Local, Op, RawRequest, RawWindow, Remote};
use crate::{Result, shim};
use mpi::{Address, Count, Rank};

/// The most bytes in one MPI call.
const CALL_BYTES: usize = 1 << 30;
/// Beyond this, Open MPI's `rdma` component fetches wrong data in an accumulate (ompi#10633).
const RDMA_FETCH_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Put,
    Get,
    Accumulate(Op),
    GetAccumulate(Op),
}

/// A local buffer.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub base: *mut u8,
    pub layout: Option<&'a Layout>,
}

impl Side<'_> {
    pub const UNUSED: Self = Side {
        base: std::ptr::null_mut(),
        layout: None,
    };
}

/// Only `Access::check` makes one, so its epoch is open, its ranges are valid, and its buffers stay
/// borrowed until it is complete.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub window: &'a RawWindow,
    /// Open MPI's `rdma` component serves the window.
    pub rdma: bool,
    pub kind: Kind,
    pub origin: Side<'a>,
    pub result: Side<'a>,
    pub rank: Rank,
    /// The target's displacement.
    pub at: Address,
    /// The displacements in one element.
    pub step: usize,
    /// The target's layout.
    pub layout: Option<&'a Layout>,
    pub count: usize,
    pub element: Datatype,
    /// The bytes in one element.
    pub size: usize,
}

/// One side of one MPI call: `count` items of `datatype`, `offset` elements in.
struct Part {
    offset: usize,
    count: Count,
    datatype: Datatype,
    _owner: Option<DerivedType>,
}

impl Transfer<'_> {
    /// Starts a put or a get.
    #[inline(always)]
    pub fn issue(self) -> Result<()> {
        if self.is_contiguous() && (1..=CALL_BYTES / self.size).contains(&self.count) {
            let whole = self.run(0, self.count);
            self.call(&whole, &whole, &whole)
        } else {
            self.issue_in_pieces()
        }
    }

    /// Starts the transfer, with a request if one MPI call can safely carry it.
    pub fn issue_with_request(self) -> Result<Option<RawRequest>> {
        // MPICH loses or crashes on requests with derived types (mpich#7896, mpich#7890).
        let risky = (shim::MPICH != 0 && !self.is_contiguous()) || self.is_fragile_swap(self.count);
        if risky || self.count == 0 || self.next_len(0) < self.count {
            return self.issue_in_pieces().map(|()| None);
        }
        let [origin, result, target] = self.parts(0, self.count)?;
        let (origin, result, target) = self.arguments(&origin, &result, &target);
        // SAFETY: the ranges are checked and the buffers borrowed, in an epoch that is passive.
        let request = unsafe {
            match self.kind {
                Kind::Put => self.window.rput(origin, target),
                Kind::Get => self.window.rget(result, target),
                Kind::Accumulate(op) => self.window.raccumulate(origin, target, op),
                Kind::GetAccumulate(op) => self.window.rget_accumulate(origin, result, target, op),
            }
        };
        request.map(Some)
    }

    /// Starts any transfer.
    #[inline(never)]
    pub fn issue_in_pieces(self) -> Result<()> {
        let mut position = 0;
        while position < self.count {
            let len = self.next_len(position);
            let [origin, result, target] = self.parts(position, len)?;
            self.call(&origin, &result, &target)?;
            position += len;
        }
        Ok(())
    }

    #[inline(always)]
    fn call(&self, from: &Part, to: &Part, at: &Part) -> Result<()> {
        let (origin, result, target) = self.arguments(from, to, at);
        // SAFETY: the epoch is open, the buffers are borrowed, and the parts lie in checked layouts.
        unsafe {
            match self.kind {
                Kind::Put => self.window.put(origin, target),
                Kind::Get => self.window.get(result, target),
                Kind::Accumulate(op) => self.window.accumulate(origin, target, op),
                Kind::GetAccumulate(op) if self.is_fragile_swap(at.count as usize) => {
                    let (from, to) = (
                        self.address(self.origin, from),
                        self.address(self.result, to),
                    );
                    let at = self.displacement(at);
                    self.window
                        .fetch_and_op(from, to, self.element, self.rank, at, op)
                }
                Kind::GetAccumulate(op) => self.window.get_accumulate(origin, result, target, op),
            }
        }
    }

    #[inline(always)]
    fn is_contiguous(&self) -> bool {
        self.origin.layout.is_none() && self.result.layout.is_none() && self.layout.is_none()
    }

    /// Open MPI can hang in a one-element swap, unless it comes as a fetch-and-op (ompi#14173).
    #[inline(always)]
    fn is_fragile_swap(&self, count: usize) -> bool {
        self.kind == Kind::GetAccumulate(Op::Replace) && count == 1 && shim::OPEN_MPI != 0
    }

    /// The number of elements in the call that starts at `position`.
    fn next_len(&self, position: usize) -> usize {
        let layouts = [self.origin.layout, self.result.layout, self.layout];
        let runs_only = match self.kind {
            Kind::Put | Kind::Get => false,
            // Open MPI returns wrong data through derived types (ompi#6275).
            Kind::GetAccumulate(_) if shim::OPEN_MPI != 0 => true,
            // Its `rdma` component takes a short derived origin for a single element.
            _ if self.rdma && self.origin.layout.is_some() => true,
            // Indexed accumulates crash or lose updates over UCX (ompi#14175, mpich#7886).
            _ => layouts.iter().flatten().any(|layout| layout.is_indexed()),
        };
        let bytes = match self.kind {
            Kind::GetAccumulate(_) if self.rdma => RDMA_FETCH_BYTES,
            _ => CALL_BYTES,
        };
        let limit = (self.count - position).min(bytes / self.size);
        common_piece_len(&layouts, position, limit, runs_only)
    }

    fn parts(&self, position: usize, len: usize) -> Result<[Part; 3]> {
        let part = |layout| self.part(layout, position, len);
        Ok([
            part(self.origin.layout)?,
            part(self.result.layout)?,
            part(self.layout)?,
        ])
    }

    fn part(&self, layout: Option<&Layout>, position: usize, len: usize) -> Result<Part> {
        let (offset, piece) = layout.map_or((position, Piece::Run), |it| it.piece(position, len));
        let bytes = |elements: usize| elements.wrapping_mul(self.size) as Address;
        // SAFETY: the epoch is open, so MPI is running.
        let derived = unsafe {
            match piece {
                Piece::Run => return Ok(self.run(offset, len)),
                Piece::Vector { block, stride } => {
                    DerivedType::hvector(len / block, block, bytes(stride), self.element)?
                }
                Piece::Blocks(blocks) => {
                    let blocks = blocks.into_iter().map(|(at, len)| (bytes(at), len));
                    DerivedType::hindexed(blocks, self.element)?
                }
            }
        };
        Ok(Part {
            offset,
            count: 1,
            datatype: derived.datatype(),
            _owner: Some(derived),
        })
    }

    #[inline(always)]
    fn run(&self, offset: usize, len: usize) -> Part {
        Part {
            offset,
            count: len as Count,
            datatype: self.element,
            _owner: None,
        }
    }

    #[inline(always)]
    fn arguments(&self, origin: &Part, result: &Part, target: &Part) -> (Local, Local, Remote) {
        let local =
            |side, part: &Part| Local::new(self.address(side, part), part.count, part.datatype);
        let origin = match self.kind {
            Kind::GetAccumulate(Op::NoOp) => Local::new(self.origin.base, 0, self.element),
            _ => local(self.origin, origin),
        };
        let at = self.displacement(target);
        let target = Remote::new(self.rank, at, target.count, target.datatype);
        (origin, local(self.result, result), target)
    }

    #[inline(always)]
    fn address(&self, side: Side, part: &Part) -> *mut u8 {
        side.base.wrapping_add(part.offset.wrapping_mul(self.size))
    }

    #[inline(always)]
    fn displacement(&self, part: &Part) -> Address {
        self.at
            .wrapping_add(part.offset.wrapping_mul(self.step) as Address)
    }
}

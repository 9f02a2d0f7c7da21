//! Turns a checked transfer into MPI calls. The one place that avoids the operations' bugs.

use crate::buffer::Buffer;
use crate::layout::{Form, Layout, Piece, common_piece_len};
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

impl<'a> Side<'a> {
    /// The result of a put or an accumulate, or the origin of an operation that sends nothing.
    pub const UNUSED: Self = Side {
        base: std::ptr::null_mut(),
        layout: None,
    };

    #[inline(always)]
    pub fn of<T>(buffer: &Buffer<'a, T>) -> Self {
        Side {
            base: buffer.elements.cast(),
            layout: buffer.layout,
        }
    }
}

/// Where a target starts, in the window's displacement units.
#[derive(Clone, Copy)]
pub(super) struct Location {
    pub displacement: Address,
    /// The size of an element in a dynamic window, whose unit is a byte. In other windows it is 1.
    pub units_per_element: usize,
}

impl Location {
    /// The displacement of the element that lies `offset` elements after the start.
    #[inline(always)]
    pub fn displacement_at(self, offset: usize) -> Address {
        let units = offset.wrapping_mul(self.units_per_element);
        self.displacement.wrapping_add(units as Address)
    }
}

/// An operation that has been checked. Only `Access::check` makes one, so its epoch is open, its
/// ranges are valid, and its buffers stay borrowed until it is complete.
#[derive(Clone, Copy)]
pub(super) struct Transfer<'a> {
    pub window: &'a RawWindow,
    /// Open MPI's `rdma` component serves the window.
    pub rdma: bool,
    pub kind: Kind,
    /// The buffer that is sent.
    pub origin: Side<'a>,
    /// The buffer that receives.
    pub result: Side<'a>,
    pub rank: Rank,
    pub location: Location,
    pub target_layout: Option<&'a Layout>,
    /// The number of elements that are transferred.
    pub count: usize,
    pub element: Datatype,
    pub element_bytes: usize,
}

/// One side of one MPI call: `count` items of `datatype`, which start `offset` elements into the side.
struct Part {
    offset: usize,
    count: Count,
    datatype: Datatype,
    /// Keeps `datatype` live, if it is a derived one.
    _owner: Option<DerivedType>,
}

/// The three sides of one MPI call.
struct Parts {
    origin: Part,
    result: Part,
    target: Part,
}

/// The three sides of one MPI call, as the unchecked layer takes them.
struct Arguments {
    origin: Local,
    result: Local,
    target: Remote,
}

impl Transfer<'_> {
    /// Starts a put or a get. The common case of a single contiguous call is inlined.
    #[inline(always)]
    pub fn issue(self) -> Result<()> {
        if self.is_contiguous() && (1..=CALL_BYTES / self.element_bytes).contains(&self.count) {
            let whole = self.contiguous_part(0, self.count);
            self.call(&whole, &whole, &whole)
        } else {
            self.issue_in_pieces()
        }
    }

    /// Starts the transfer, with a request if one MPI call can safely carry it.
    pub fn issue_with_request(self) -> Result<Option<RawRequest>> {
        // MPICH loses or crashes on requests with derived types (mpich#7896, mpich#7890).
        let derived_under_mpich = shim::MPICH != 0 && !self.is_contiguous();
        let meets_bug = derived_under_mpich || self.needs_fetch_and_op(self.count);
        if meets_bug || self.count == 0 || self.call_len(0) < self.count {
            self.issue_in_pieces()?;
            return Ok(None);
        }
        let Parts {
            origin,
            result,
            target,
        } = self.parts(0, self.count)?;
        let Arguments {
            origin,
            result,
            target,
        } = self.arguments(&origin, &result, &target);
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

    /// Starts any transfer, in as many MPI calls as it needs.
    #[inline(never)]
    pub fn issue_in_pieces(self) -> Result<()> {
        let mut position = 0;
        while position < self.count {
            let len = self.call_len(position);
            let Parts {
                origin,
                result,
                target,
            } = self.parts(position, len)?;
            self.call(&origin, &result, &target)?;
            position += len;
        }
        Ok(())
    }

    /// Makes one MPI call, with no request.
    #[inline(always)]
    fn call(&self, origin_part: &Part, result_part: &Part, target_part: &Part) -> Result<()> {
        let Arguments {
            origin,
            result,
            target,
        } = self.arguments(origin_part, result_part, target_part);
        // SAFETY: the epoch is open, the buffers are borrowed, and the parts lie in checked layouts.
        unsafe {
            match self.kind {
                Kind::Put => self.window.put(origin, target),
                Kind::Get => self.window.get(result, target),
                Kind::Accumulate(op) => self.window.accumulate(origin, target, op),
                Kind::GetAccumulate(op) if self.needs_fetch_and_op(target_part.count as usize) => {
                    let value = self.address(self.origin, origin_part);
                    let fetched = self.address(self.result, result_part);
                    let displacement = self.location.displacement_at(target_part.offset);
                    self.window.fetch_and_op(
                        value,
                        fetched,
                        self.element,
                        self.rank,
                        displacement,
                        op,
                    )
                }
                Kind::GetAccumulate(op) => self.window.get_accumulate(origin, result, target, op),
            }
        }
    }

    #[inline(always)]
    fn is_contiguous(&self) -> bool {
        self.origin.layout.is_none() && self.result.layout.is_none() && self.target_layout.is_none()
    }

    /// Open MPI can hang in a one-element swap, unless it comes as a fetch-and-op (ompi#14173).
    #[inline(always)]
    fn needs_fetch_and_op(&self, count: usize) -> bool {
        self.kind == Kind::GetAccumulate(Op::Replace) && count == 1 && shim::OPEN_MPI != 0
    }

    /// The number of elements in the MPI call that starts at element `position` of the transfer.
    fn call_len(&self, position: usize) -> usize {
        let layouts = [self.origin.layout, self.result.layout, self.target_layout];
        // Whether every side of the call must be contiguous, to keep clear of derived datatypes.
        let runs_only = match self.kind {
            Kind::Put | Kind::Get => false,
            // Open MPI returns wrong data through derived types (ompi#6275).
            Kind::GetAccumulate(_) if shim::OPEN_MPI != 0 => true,
            // Open MPI's `rdma` component mistakes a short derived origin for a single element.
            _ if self.rdma && self.origin.layout.is_some() => true,
            // Indexed accumulates crash or lose updates over UCX (ompi#14175, mpich#7886).
            _ => layouts.iter().flatten().any(|layout| layout.is_indexed()),
        };
        let most_bytes = match self.kind {
            Kind::GetAccumulate(_) if self.rdma => RDMA_FETCH_BYTES,
            _ => CALL_BYTES,
        };
        let remaining = self.count - position;
        let limit = remaining.min(most_bytes / self.element_bytes);
        common_piece_len(&layouts, position, limit, runs_only)
    }

    /// Describes `len` elements of the transfer, from `position` on, for each side.
    fn parts(&self, position: usize, len: usize) -> Result<Parts> {
        Ok(Parts {
            origin: self.part(self.origin.layout, position, len)?,
            result: self.part(self.result.layout, position, len)?,
            target: self.part(self.target_layout, position, len)?,
        })
    }

    fn part(&self, layout: Option<&Layout>, position: usize, len: usize) -> Result<Part> {
        let Some(layout) = layout else {
            return Ok(self.contiguous_part(position, len));
        };
        let Piece { offset, form } = layout.piece(position, len);
        let bytes = |elements: usize| elements.wrapping_mul(self.element_bytes) as Address;
        // SAFETY: the epoch is open, so MPI is running.
        let derived = unsafe {
            match form {
                Form::Run => return Ok(self.contiguous_part(offset, len)),
                Form::Vector { block, stride } => {
                    DerivedType::hvector(len / block, block, bytes(stride), self.element)?
                }
                Form::Runs(runs) => {
                    let blocks = runs.into_iter().map(|run| (bytes(run.offset), run.len));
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
    fn contiguous_part(&self, offset: usize, len: usize) -> Part {
        Part {
            offset,
            count: len as Count,
            datatype: self.element,
            _owner: None,
        }
    }

    #[inline(always)]
    fn arguments(&self, origin: &Part, result: &Part, target: &Part) -> Arguments {
        let local =
            |side, part: &Part| Local::new(self.address(side, part), part.count, part.datatype);
        let displacement = self.location.displacement_at(target.offset);
        Arguments {
            origin: match self.kind {
                // An atomic read sends no elements.
                Kind::GetAccumulate(Op::NoOp) => Local::new(self.origin.base, 0, self.element),
                _ => local(self.origin, origin),
            },
            result: local(self.result, result),
            target: Remote::new(self.rank, displacement, target.count, target.datatype),
        }
    }

    /// Where `part` starts in a local buffer.
    #[inline(always)]
    fn address(&self, side: Side, part: &Part) -> *mut u8 {
        side.base
            .wrapping_add(part.offset.wrapping_mul(self.element_bytes))
    }
}

//! What a kernel is given, and the ways in which an algorithm can ask for it.

/// The most operands that are walked together.
pub(super) const MAX_OPERANDS: usize = 3;

/// What the kernel does to the first operand.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Which elements may share a lane.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// Whatever suits memory.
    Any,
    /// Each lane is consecutive in the row-major order of the patch, from [`Lane::at`].
    RowMajor,
}

/// The same elements of each operand, as contiguous runs.
pub(crate) struct Lane {
    /// The first element of each operand. Entries past the last operand mean nothing.
    pub(super) starts: [*mut u8; MAX_OPERANDS],
    pub(super) len: usize,
    /// With [`Order::RowMajor`], the row-major number of the lane's first element in the patch.
    pub at: usize,
}

impl Lane {
    /// The elements of operand number `operand`.
    ///
    /// # Safety
    /// The operand exists and holds `T`, and [`write`](Self::write) has not borrowed it.
    #[inline(always)]
    pub unsafe fn read<T>(&self, operand: usize) -> &[T] {
        // SAFETY: `lanes` made these `len` elements contiguous, and its phase keeps writers away.
        unsafe { std::slice::from_raw_parts(self.starts[operand].cast(), self.len) }
    }

    /// The elements of the first operand.
    ///
    /// # Safety
    /// The first operand holds `T`, is walked with [`Access::Write`], and is borrowed only once.
    #[inline(always)]
    #[expect(
        clippy::mut_from_ref,
        reason = "the other operands are borrowed beside it"
    )]
    pub unsafe fn write<T>(&self) -> &mut [T] {
        // SAFETY: `lanes` made these `len` elements contiguous, and only their owner visits them.
        unsafe { std::slice::from_raw_parts_mut(self.starts[0].cast(), self.len) }
    }
}

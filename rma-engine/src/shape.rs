//! The geometry of a strided transfer. Extents and overflow are checked here, once.

#![forbid(unsafe_code)]

use crate::{Error, Result};

/// The most levels that a [`Shape`] may have.
pub const MAX_LEVELS: usize = 8;

/// One level of a [`Shape`]: how often the level below repeats, and how far apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level {
    /// The number of repeats.
    pub count: usize,
    /// Bytes from one repeat to the next in the local buffer. May be negative or 0.
    pub local: isize,
    /// Bytes from one repeat to the next in global memory. May be negative or 0.
    pub remote: isize,
}

/// The bytes that a transfer moves: a contiguous row, repeated on up to [`MAX_LEVELS`] levels.
#[derive(Clone, Copy, Debug)]
pub struct Shape<'a> {
    /// The bytes in one row.
    pub row: usize,
    /// The levels, innermost first.
    pub levels: &'a [Level],
}

impl Shape<'static> {
    /// One contiguous row.
    #[inline]
    pub const fn bytes(row: usize) -> Self {
        Shape { row, levels: &[] }
    }
}

/// Rows at equal distances: the unit that kernels and messages work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plane {
    /// The bytes in one row.
    pub row: usize,
    /// The number of rows.
    pub rows: usize,
    /// Bytes from one row to the next in the local buffer.
    pub local: isize,
    /// Bytes from one row to the next in global memory.
    pub remote: isize,
}

/// The bytes that one side of a transfer spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    /// The offset of the lowest byte from the start of the first row. It is 0 unless a stride is negative.
    pub low: isize,
    pub len: usize,
}

/// A shape that is not empty, as a plane and the levels that repeat it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strided<'a> {
    pub plane: Plane,
    pub outer: &'a [Level],
}

impl Plane {
    #[inline(always)]
    pub fn one_row(row: usize) -> Plane {
        Plane {
            row,
            rows: 1,
            local: 0,
            remote: 0,
        }
    }

    /// `row` repeated by `level`, as one row if the repeats touch on both sides.
    #[inline(always)]
    pub fn new(row: usize, level: Level) -> Plane {
        let Level {
            count: rows,
            local,
            remote,
        } = level;
        let touching = local == remote && usize::try_from(local) == Ok(row);
        match row.checked_mul(rows) {
            Some(bytes) if rows == 1 || touching => Plane::one_row(bytes),
            _ => Plane {
                row,
                rows,
                local,
                remote,
            },
        }
    }

    /// Whether the local side is contiguous.
    #[inline]
    pub fn is_locally_dense(&self) -> bool {
        self.rows == 1 || self.local == self.row as isize
    }

    /// Cuts the plane into parts of at most `bytes` bytes and `rows` rows, and calls `visit` with
    /// each part and its local and remote offsets. Rows are cut at multiples of `bytes`.
    #[inline]
    pub fn for_each_part(
        &self,
        bytes: usize,
        rows: usize,
        mut visit: impl FnMut(Plane, isize, isize),
    ) {
        let rows_per_part = (bytes / self.row).clamp(1, rows);
        for first_row in (0..self.rows).step_by(rows_per_part) {
            let local = first_row as isize * self.local;
            let remote = first_row as isize * self.remote;
            for cut in (0..self.row).step_by(bytes) {
                let part = Plane {
                    row: bytes.min(self.row - cut),
                    rows: rows_per_part.min(self.rows - first_row),
                    ..*self
                };
                visit(part, local + cut as isize, remote + cut as isize);
            }
        }
    }
}

impl<'a> Strided<'a> {
    #[inline(always)]
    pub fn of(plane: Plane) -> Strided<'static> {
        Strided { plane, outer: &[] }
    }

    /// Drops each level that repeats once, and joins to the plane each level that only continues it. The
    /// remaining levels are stored in `kept`. Returns `None` if the shape is empty.
    pub fn simplify(
        shape: Shape,
        kept: &'a mut [Level; MAX_LEVELS],
    ) -> Result<Option<Strided<'a>>> {
        if shape.levels.len() > MAX_LEVELS {
            let levels = shape.levels.len();
            return Err(Error::BadShape(format!(
                "{levels} stride levels: the limit is {MAX_LEVELS}"
            )));
        }
        if shape.row == 0 || shape.levels.iter().any(|level| level.count == 0) {
            return Ok(None);
        }
        let mut plane = Plane::one_row(shape.row);
        let mut depth = 0;
        for &level in shape.levels.iter().filter(|level| level.count > 1) {
            if plane.rows == 1 {
                plane = Plane::new(plane.row, level);
            } else if let Some(rows) = plane.continued_by(level).filter(|_| depth == 0) {
                plane.rows = rows;
            } else {
                kept[depth] = level;
                depth += 1;
            }
        }
        Ok(Some(Strided {
            plane,
            outer: &kept[..depth],
        }))
    }

    /// All levels, innermost first. The first is the level of the plane's rows.
    #[inline(always)]
    pub fn levels(&self) -> impl Iterator<Item = Level> {
        let Plane {
            rows: count,
            local,
            remote,
            ..
        } = self.plane;
        std::iter::once(Level {
            count,
            local,
            remote,
        })
        .chain(self.outer.iter().copied())
    }

    /// The span of the side whose strides `side` picks. `None` if it passes `isize::MAX`.
    #[inline(always)]
    pub fn extent(&self, side: impl Fn(Level) -> isize) -> Option<Extent> {
        let mut low = 0_isize;
        let mut len = isize::try_from(self.plane.row).ok()?;
        self.levels().try_for_each(|level| {
            // The distance from the level's first repeat to its last.
            let reach = isize::try_from(level.count - 1)
                .ok()?
                .checked_mul(side(level))?;
            low = low.checked_add(reach.min(0))?;
            len = len.checked_add(reach.checked_abs()?)?;
            Some(())
        })?;
        Some(Extent {
            low,
            len: len as usize,
        })
    }

    /// The bytes moved. `None` on overflow.
    pub fn bytes(&self) -> Option<usize> {
        self.levels().try_fold(self.plane.row, |bytes, level| {
            bytes.checked_mul(level.count)
        })
    }

    /// Calls `visit` with the local and remote offset of each plane, in order.
    #[inline(always)]
    pub fn for_each_plane(&self, mut visit: impl FnMut(isize, isize)) {
        // The indices count like an odometer: a level that reaches its count returns to 0, and carries.
        let mut index = [0; MAX_LEVELS];
        let mut local = 0;
        let mut remote = 0;
        'planes: loop {
            visit(local, remote);
            for (level, index) in self.outer.iter().zip(&mut index) {
                if *index + 1 < level.count {
                    *index += 1;
                    local += level.local;
                    remote += level.remote;
                    continue 'planes;
                }
                local -= *index as isize * level.local;
                remote -= *index as isize * level.remote;
                *index = 0;
            }
            return;
        }
    }
}

impl Plane {
    /// The number of rows after `level`, if its repeats go on at this plane's strides.
    fn continued_by(&self, level: Level) -> Option<usize> {
        let rows = isize::try_from(self.rows).ok()?;
        let next_local = rows.checked_mul(self.local)?;
        let next_remote = rows.checked_mul(self.remote)?;
        if level.local != next_local || level.remote != next_remote {
            return None;
        }
        self.rows.checked_mul(level.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(count: usize, local: isize, remote: isize) -> Level {
        Level {
            count,
            local,
            remote,
        }
    }

    #[test]
    fn touching_levels_are_joined_only_if_both_sides_touch() {
        let mut kept = Default::default();
        let levels = [
            level(4, 8, 8),
            level(1, 0, 0),
            level(3, 32, 64),
            level(2, 96, 192),
        ];
        let strided = Strided::simplify(
            Shape {
                row: 8,
                levels: &levels,
            },
            &mut kept,
        )
        .unwrap()
        .unwrap();
        assert_eq!(
            strided.plane,
            Plane {
                row: 32,
                rows: 6,
                local: 32,
                remote: 64
            }
        );
        assert!(strided.outer.is_empty());
    }

    #[test]
    fn extents_follow_negative_strides_and_refuse_overflow() {
        let strided = Strided::of(Plane::new(8, level(3, isize::MAX, -100)));
        assert_eq!(
            strided.extent(|level| level.remote),
            Some(Extent {
                low: -200,
                len: 208
            })
        );
        assert_eq!(strided.extent(|level| level.local), None);
    }

    #[test]
    fn parts_cover_a_plane_once() {
        let plane = Plane {
            row: 40,
            rows: 3,
            local: 40,
            remote: 100,
        };
        for (bytes, rows) in [(16, 9), (40, 9), (80, 9), (1000, 2)] {
            let mut seen = Vec::new();
            plane.for_each_part(bytes, rows, |part, local, remote| {
                assert!(part.row * part.rows <= bytes && part.rows <= rows);
                for row in 0..part.rows as isize {
                    let bytes = 0..part.row as isize;
                    seen.extend(bytes.map(|at| (local + row * 40 + at, remote + row * 100 + at)));
                }
            });
            let expected: Vec<_> = (0..120).map(|at| (at, at / 40 * 100 + at % 40)).collect();
            assert_eq!(seen, expected);
        }
    }
}

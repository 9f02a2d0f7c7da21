//! Seeded shapes, layouts, patches and values. Every rank draws the same ones.

use ga_core::ndarray::{IntoDimension, SliceInfoElem};
use ga_core::prelude::*;
use ga_core::{Element, Result};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Add, Mul};

/// Values are small whole numbers, so that sums are exact in any order.
pub trait Number: Element + Add<Output = Self> + Mul<Output = Self> {
    fn of(re: i8, im: i8) -> Self;
}

macro_rules! numbers {
    ($($real:ty),*; $($complex:ty),*) => {
        $(impl Number for $real { fn of(re: i8, _: i8) -> Self { re.into() } })*
        $(impl Number for $complex { fn of(re: i8, im: i8) -> Self { Self::new(re.into(), im.into()) } })*
    };
}
numbers!(i32, i64, f32, f64; Complex32, Complex64);

pub struct Random(DefaultHasher);

/// A global array, and what it should hold.
pub struct Pair<T, D = IxDyn> {
    pub global: GlobalArray<T, D>,
    pub model: Array<T, D>,
}

impl<T: Element, D: Dimension> Pair<T, D> {
    #[track_caller]
    pub fn check(&self) {
        self.global.group().sync().unwrap();
        let found = self.global.to_array().unwrap();
        let layout = self.global.layout();
        assert!(
            found == self.model,
            "{layout:?} holds\n{found:?}\nand not\n{:?}",
            self.model
        );
        self.global.group().sync().unwrap();
    }
}

impl Random {
    pub fn new(seed: impl Hash) -> Random {
        let mut state = DefaultHasher::new();
        seed.hash(&mut state);
        Random(state)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.write_u8(0);
        self.0.finish() as usize % limit
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn number<T: Number>(&mut self) -> T {
        T::of(self.below(19) as i8 - 9, self.below(19) as i8 - 9)
    }

    pub fn values<T: Number, D: Dimension>(&mut self, shape: D) -> Array<T, D> {
        Array::from_shape_simple_fn(shape, || self.number())
    }

    /// A shape of 1 to 7 axes. Most shapes have few axes, and now and then an axis has length 0.
    pub fn shape(&mut self) -> Vec<usize> {
        let (ndim, most) = [
            (1, 60),
            (2, 20),
            (2, 20),
            (3, 9),
            (4, 5),
            (5, 3),
            (6, 3),
            (7, 2),
        ][self.below(8)];
        let len = |_| {
            if self.one_in(40) {
                0
            } else {
                1 + self.below(most)
            }
        };
        (0..ndim).map(len).collect()
    }

    fn each<D: Dimension>(&mut self, shape: &D, entry: impl Fn(&mut Self, usize) -> usize) -> D {
        let mut entries = shape.clone();
        (0..shape.ndim()).for_each(|axis| entries[axis] = entry(self, shape[axis]));
        entries
    }

    pub fn shuffled(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<_> = (0..count).collect();
        (1..count).for_each(|last| order.swap(last, self.below(last + 1)));
        order
    }

    /// Any distribution, without ghost cells.
    pub fn layout<D: Dimension>(&mut self, world: &Group, shape: D) -> Layout<D> {
        let mut layout = Layout::new(shape.clone());
        let mut ranks = world.size();
        if self.one_in(3) {
            ranks = 1 + self.below(ranks);
            layout = layout.on_ranks(self.shuffled(world.size()).into_iter().take(ranks));
        }
        let mut grid = shape.clone();
        for axis in self.shuffled(shape.ndim()) {
            grid[axis] = 1 + self.below(ranks.min(3));
            ranks /= grid[axis];
        }
        let block = self.each(&shape, |random, len| 1 + random.below(len / 4 + 2));
        match self.below(6) {
            0 => layout,
            1 => layout.chunks(self.each(&shape, |random, len| random.below(len + 2))),
            2 => layout.grid(grid),
            3 => layout.block_cyclic(block),
            4 => layout.block_cyclic(block).grid(grid),
            _ => layout.cuts((0..shape.ndim()).map(|axis| {
                let mut cuts: Vec<_> = (1..grid[axis])
                    .map(|_| self.below(shape[axis] + 1))
                    .collect();
                cuts.sort();
                cuts
            })),
        }
    }

    pub fn pair<T: Number, D: Dimension>(&mut self, world: &Group, shape: D) -> Result<Pair<T, D>> {
        let mut layout = self.layout(world, shape.clone());
        if self.one_in(4) && shape.ndim() < 5 {
            layout = layout.ghosts(self.each(&shape, |random, _| random.below(3)));
        }
        let model = self.values(shape);
        let element = |index: D::Pattern| model[index.into_dimension()];
        let global = GlobalArray::from_shape_fn(world, layout, element)?;
        Ok(Pair { global, model })
    }

    /// Any patch of `shape`: with steps, ends that count backwards, fixed indices and new axes.
    pub fn patch(&mut self, shape: &[usize]) -> Vec<SliceInfoElem> {
        let mut info = Vec::new();
        for &len in shape {
            let start = self.below(len / 2 + 1);
            let end = len - self.below(len / 2 + 1);
            let mut signed = |at| {
                at as isize
                    - if at < len && self.one_in(3) {
                        len as isize
                    } else {
                        0
                    }
            };
            let index = start < len;
            let start = signed(start);
            let end = Some(signed(end));
            let step = [1, 1, 1, 2, 3, -1, -2][self.below(7)];
            info.push(match self.below(6) {
                0 if index => SliceInfoElem::Index(start),
                1 | 2 => SliceInfoElem::from(..),
                _ => SliceInfoElem::Slice { start, end, step },
            });
        }
        if shape.len() < 7 && self.one_in(6) {
            info.insert(self.below(shape.len() + 1), SliceInfoElem::NewAxis);
        }
        info
    }

    /// Returns a larger shape, and the slices that cut a patch of `shape` out of the larger shape.
    pub fn around(&mut self, shape: &[usize]) -> (Vec<usize>, Vec<SliceInfoElem>) {
        let whole = self.one_in(3);
        let axis = |&len: &usize| {
            if whole || shape.len() > 4 && !self.one_in(4) {
                return (len, SliceInfoElem::from(..));
            }
            let start = self.below(3);
            let step = [1_isize, 1, 1, 2, -1, -2][self.below(6)];
            let end = start + len * step.unsigned_abs();
            let slice = ga_core::ndarray::Slice::from(start..end).step_by(step);
            (end + self.below(3), slice.into())
        };
        shape.iter().map(axis).unzip()
    }

    /// An array of `shape` whose memory is stepped, reversed and in any order of axes.
    pub fn strided<T: Number>(&mut self, shape: &[usize]) -> ArrayD<T> {
        let order = self.shuffled(shape.len());
        let mut stored = shape.to_vec();
        (0..shape.len()).for_each(|axis| stored[order[axis]] = shape[axis]);
        let (larger, info) = self.around(&stored);
        let values = self.values(IxDyn(&larger));
        values.slice_move(&info[..]).permuted_axes(order)
    }

    /// A patch of `shape` in a larger array, which may be stored transposed.
    pub fn operand<T: Number>(&mut self, world: &Group, shape: &[usize]) -> Result<Operand<T>> {
        let (mut larger, info) = self.around(shape);
        let turned = self.one_in(3);
        if turned {
            larger.reverse();
        }
        let pair = self.pair(world, IxDyn(&larger))?;
        Ok(Operand { pair, info, turned })
    }
}

pub struct Operand<T> {
    pub pair: Pair<T>,
    info: Vec<SliceInfoElem>,
    turned: bool,
}

impl<T: Number> Operand<T> {
    /// Calls `body` with the patch and its model.
    pub fn with<R>(
        &mut self,
        body: impl FnOnce(&mut Patch<T, IxDyn>, ArrayViewMutD<T>) -> Result<R>,
    ) -> Result<R> {
        let Pair { global, model } = &mut self.pair;
        let info = &self.info[..];
        match self.turned {
            true => body(
                &mut *global.t_mut().slice_mut(info)?,
                model.view_mut().reversed_axes().slice_move(info),
            ),
            false => body(&mut *global.slice_mut(info)?, model.slice_mut(info)),
        }
    }
}

//! Making sparse matrices, from triplets or as products.

use super::matrix::SparseMatrix;
use crate::geometry::distribution::{Distribution, Plan};
use crate::geometry::selection::out_of_bounds;
use crate::storage::phase::Phase;
use crate::values::error::{refuse, same_shape};
use crate::{Element, GlobalArray1, Group, Layout, Result};
use bytemuck::Pod;
use ndarray::{ArrayView1, s};
use rma_engine::Call;
use std::ops::Range;
use std::sync::Mutex;

/// Consecutive columns are fetched as a range from this many, and otherwise from a list.
const LONG_RUN: usize = 64;

/// Sends `lists[rank]` to each rank. Returns what came, in the order of the senders, and an id.
fn exchange<V: Pod>(group: &Group, lists: Vec<Vec<V>>) -> Result<(Vec<V>, u64)> {
    let (rank, lens) = (group.rank(), lists.iter().map(Vec::len).collect::<Vec<_>>());
    let counts = group
        .engine
        .all_gather(&lens)
        .map_err(crate::values::error::engine)?;
    let sent = |to: usize, senders| {
        counts[to..]
            .iter()
            .step_by(lens.len())
            .take(senders)
            .sum::<usize>()
    };
    let mut cuts = vec![0];
    (0..lens.len()).for_each(|to| cuts.push(cuts[to] + sent(to, lens.len())));
    let layout = Layout::new(cuts[lens.len()]).cuts([&cuts[1..lens.len()]]);
    let mut all = GlobalArray1::<V>::zeros(group, layout)?;
    let outcome = lists.into_iter().enumerate().try_for_each(|(to, list)| {
        let start = cuts[to] + sent(to, rank);
        all.put(s![start..start + list.len()], &ArrayView1::from(&list))
    });
    group.all_ok(outcome).and(group.sync())?;
    let own = group.all_ok(all.get(s![cuts[rank]..cuts[rank + 1]]))?;
    Ok((own.into_raw_vec_and_offset().0, all.region.storage.id))
}

/// A row and a column, and the value there.
type Entry<T> = ([usize; 2], T);

fn exchange_entries<T: Pod>(
    group: &Group,
    places: Vec<Vec<[usize; 2]>>,
    values: Vec<Vec<T>>,
) -> Result<(Vec<Entry<T>>, u64)> {
    let ((places, id), (values, _)) = (exchange(group, places)?, exchange(group, values)?);
    Ok((places.into_iter().zip(values).collect(), id))
}

fn row_owners(group: &Group, rows: usize) -> Result<Distribution> {
    Plan::regular(&[rows]).resolve(group.size(), group.rank(), size_of::<usize>())
}

impl<T: Element> SparseMatrix<T> {
    /// A matrix of `shape` from every rank's `(row, column, value)`, in any rows. Collective.
    ///
    /// Values at one place are added. The rows of one rank may use at most 2^32 different columns.
    #[track_caller]
    pub fn from_triplets(
        group: &Group,
        shape: (usize, usize),
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self> {
        let _call = Call::enter("from_triplets");
        // They are drawn first, as doing so may take collective calls or a task counter.
        let triplets: Vec<_> = triplets.into_iter().collect();
        let _phase = Phase::on(group, "from_triplets", &[], &(shape, T::NUMPY))?;
        let owners = row_owners(group, shape.0)?;
        let (mut places, mut values) = (
            vec![Vec::new(); group.size()],
            vec![Vec::new(); group.size()],
        );
        group.all_ok(triplets.into_iter().try_for_each(|(row, column, value)| {
            for (axis, index, len) in [(0, row, shape.0), (1, column, shape.1)] {
                if index >= len {
                    return Err(out_of_bounds(axis, index as i128, len));
                }
            }
            let owner = owners.find(&[row]).0;
            places[owner].push([row, column]);
            values[owner].push(value);
            Ok(())
        }))?;
        let (mut entries, id) = exchange_entries(group, places, values)?;
        entries.sort_by_key(|&(place, _)| place);
        entries.dedup_by(|next, kept| {
            if next.0 == kept.0 {
                kept.1 = kept.1.plus(next.1);
            }
            next.0 == kept.0
        });
        let extents = &owners.axes[0].extents;
        let first = extents.iter().take(group.rank()).sum();
        let rows = first..first + extents.get(group.rank()).unwrap_or(&0);
        let mut matrix = group.all_ok(Self::compress(group, shape, rows, &entries))?;
        (matrix.id, matrix.entries) = (id, group.sum(entries.len())?);
        Ok(matrix)
    }

    /// `entries` are sorted, distinct and within `rows`.
    fn compress(
        group: &Group,
        shape: (usize, usize),
        rows: Range<usize>,
        entries: &[Entry<T>],
    ) -> Result<Self> {
        let mut columns: Vec<_> = entries.iter().map(|&([_, column], _)| column).collect();
        columns.sort_unstable();
        columns.dedup();
        if columns.len() > 1 << 32 {
            refuse!(
                "one rank's rows use {} columns, and the limit is 2^32",
                columns.len()
            );
        }
        let (long, short): (Vec<_>, Vec<_>) =
            (columns.chunk_by(|a, b| a + 1 == *b)).partition(|run| run.len() >= LONG_RUN);
        let needed = [long.concat(), short.concat()];
        let slot = |column| match needed[0].binary_search(column) {
            Ok(slot) => slot,
            Err(_) => needed[0].len() + needed[1].partition_point(|other| other < column),
        };
        let mut starts = crate::storage::memory::zeros(group, rows.len() + 1)?;
        entries
            .iter()
            .for_each(|([row, _], _)| starts[row - rows.start + 1] += 1);
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);
        Ok(SparseMatrix {
            group: group.clone(),
            id: 0,
            shape,
            entries: 0,
            rows,
            starts,
            slots: entries
                .iter()
                .map(|([_, column], _)| slot(column) as u32)
                .collect(),
            values: entries.iter().map(|&(_, value)| value).collect(),
            runs: long.iter().map(|run| run[0]..run[0] + run.len()).collect(),
            fetched: Mutex::new(vec![T::zeroed(); columns.len()]),
            needed: needed.concat(),
        })
    }

    /// The product `self * other`. Collective.
    ///
    /// Each rank fetches the rows of `other` that its own use, and needs room for every term of its sums.
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let _call = Call::enter("matmul");
        let group = &self.group;
        let phase = Phase::on(group, "matmul", &[], &(self.id, other.id))?;
        phase.check_group(&other.group)?;
        same_shape(
            &[self.shape.1, other.shape.1],
            &[other.shape.0, other.shape.1],
        )?;
        let (owners, mut wanted) = (
            row_owners(group, other.shape.0)?,
            vec![Vec::new(); group.size()],
        );
        (self.needed.iter())
            .for_each(|&row| wanted[owners.find(&[row]).0].push([group.rank(), row]));
        let (mut places, mut values) = (
            vec![Vec::new(); group.size()],
            vec![Vec::new(); group.size()],
        );
        for [asker, row] in exchange(group, wanted)?.0 {
            for (row, column, value) in other.row(row) {
                places[asker].push([row, column]);
                values[asker].push(value);
            }
        }
        let (mut fetched, _) = exchange_entries(group, places, values)?;
        fetched.sort_by_key(|&(place, _)| place);
        let terms = self.local_triplets().flat_map(|(row, inner, left)| {
            let rest = &fetched[fetched.partition_point(|(place, _)| place[0] < inner)..];
            let entries = rest.iter().take_while(move |(place, _)| place[0] == inner);
            entries.map(move |&([_, column], right)| (row, column, left.times(right)))
        });
        Self::from_triplets(group, (self.shape.0, other.shape.1), terms)
    }
}

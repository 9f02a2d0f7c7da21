//! `.npy` files. Rank 0 handles the header, and every rank reads or writes its own elements.

use super::CHUNK;
use super::decoder::Decoder;
use super::header::{self, NpyHeader, RawHeader, StoredArray, header_bytes};
use crate::algorithms::{Access, Order, lanes};
use crate::geometry::tile::{chunks, dimension};
use crate::groups::threads::Share;
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, GlobalArray, Group, Patch, Result};
use bytemuck::cast_slice;
use ndarray::Dimension;
use rma_engine::Call;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

impl Group {
    /// The shape and type of the array in a `.npy` file. Collective.
    #[track_caller]
    pub fn npy_header(&self, path: impl AsRef<Path>) -> Result<NpyHeader> {
        let _call = Call::enter("npy_header");
        let path = path.as_ref();
        let _phase = Phase::on(self, "npy_header", &[], &path)?;
        self.share_header(path, || {
            let mut file = File::open(path)?;
            Ok(RawHeader {
                bytes: header_bytes(&mut file)?,
                file_len: file.metadata()?.len(),
            })
        })
    }

    /// Reads a file's header, and checks it against an array of `T` and `D`. Collective.
    fn inspect<T: Element, D: Dimension>(&self, path: &Path) -> Result<StoredArray> {
        let header = self.npy_header(path)?;
        self.check_header::<T, D>(path, header)
    }
}

/// Fills `out` with the file's elements, starting at the element number `first`.
fn read_at<T: Element>(
    file: &File,
    header: &NpyHeader,
    decoder: &mut Decoder,
    first: usize,
    out: &mut [T],
) -> io::Result<()> {
    let mut at = header.offset + (first * decoder.bytes()) as u64;
    decoder.decode(first, out, &mut |bytes| {
        file.read_exact_at(bytes, at)?;
        at += bytes.len() as u64;
        Ok(())
    })
}

/// Checks that `T` holds each of the file's `elements` exactly, and keeps none of them.
fn check_values<T: Element>(
    file: &File,
    header: &NpyHeader,
    decoder: &mut Decoder,
    elements: Range<usize>,
) -> io::Result<()> {
    let mut values = vec![T::zeroed(); elements.len().min(CHUNK)];
    for range in chunks(elements, CHUNK) {
        read_at(
            file,
            header,
            decoder,
            range.start,
            &mut values[..range.len()],
        )?;
    }
    Ok(())
}

/// # Files
///
/// Every rank passes the same path, on a file system that all share. For several arrays, see
/// [`Checkpoint`](crate::Checkpoint).
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// # let path = std::env::temp_dir().join(format!("ga-core-{}.npy", std::process::id()));
/// GlobalArray::from_elem(&world, (5, 3), 0.5_f32)?.save(&path)?;
/// assert_eq!(world.npy_header(&path)?.shape, [5, 3]);
/// assert_eq!(GlobalArray2::<f64>::load(&world, &path)?.sum()?, 7.5);
/// # std::fs::remove_file(path)?;
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Element, D: Dimension> Patch<T, D> {
    /// Writes the patch to a `.npy` file, in C order. Collective.
    ///
    /// The data go to a `.part` file in the same folder. Once that file is whole and on disk, it takes the
    /// old file's place. Only a killed job leaves the `.part` file behind.
    ///
    /// Ghost cells are not saved, so a boundary condition in them must be set again after loading.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("save");
        let group = self.group();
        let path = path.as_ref();
        let _phase = Phase::on(group, "save", &[self.region()], &path)?;
        let header = header::encode::<T>(self.shape());
        group.replace_file(path, |temporary, _| {
            let opened = File::options().read(true).write(true).open(temporary);
            let file = group.all_succeed(path, opened)?;
            // Unless the file has a shared lock, Linux's NFS client widens a write to its whole page,
            // and so overwrites other hosts' bytes. Other file systems need no lock, and some have no
            // locks at all, so a failure is ignored.
            let _ = file.try_lock_shared();
            group.on_first(path, || file.write_all_at(&header, 0))?;
            let mut written = Ok(());
            // SAFETY: the phase borrows the patch, which holds `T`.
            unsafe {
                lanes(
                    &[self.region()],
                    Access::Read,
                    Order::RowMajor,
                    &mut |lane| {
                        let at = (header.len() + lane.at * size_of::<T>()) as u64;
                        if written.is_ok() {
                            written = file.write_all_at(cast_slice(lane.read::<T>(0)), at);
                        }
                    },
                )?;
            }
            group.all_succeed(path, written.and_then(|()| file.sync_all()))
        })
    }

    /// Fills the patch from a `.npy` file of its shape, in either order of axes or bytes. Collective.
    ///
    /// The file holds booleans, integers, or real or complex numbers of up to double precision. It loads
    /// if the patch's type holds each of its values exactly. Otherwise the error names the first value that
    /// does not fit. After an error the patch is unchanged, unless a read failed half way. Ghost cells keep
    /// their values.
    #[track_caller]
    pub fn load_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("load_from");
        let stored = self.group().inspect::<T, D>(path.as_ref())?;
        self.read(path.as_ref(), stored)
    }

    fn read(&mut self, path: &Path, stored: StoredArray) -> Result<()> {
        let StoredArray {
            header,
            mut decoder,
        } = stored;
        let group = self.group();
        let transposed = self.t();
        let _phase = Phase::open("load", &[self.region()])?;
        same_shape(self.shape(), &header.shape)?;
        let file = group.all_succeed(path, File::open(path))?;
        if decoder.may_refuse::<T>() {
            // All values are checked before any is stored, so that a refusal leaves the patch unchanged.
            let share = Share::new(group.rank(), group.size()).of(self.len());
            group.all_succeed(path, check_values::<T>(&file, &header, &mut decoder, share))?;
        }
        // A file in Fortran's order holds the transpose in C's order.
        let region = if header.fortran_order {
            transposed.region()
        } else {
            self.region()
        };
        let mut read = Ok(());
        // SAFETY: the phase borrows the patch mutably, and it holds `T`.
        unsafe {
            lanes(&[region], Access::Write, Order::RowMajor, &mut |lane| {
                if read.is_ok() {
                    read = read_at(&file, &header, &mut decoder, lane.at, lane.write::<T>());
                }
            })?;
        }
        group.all_succeed(path, read)
    }
}

impl<T: Element, D: Dimension> GlobalArray<T, D> {
    /// An array of regular blocks, from a `.npy` file. Collective.
    ///
    /// For another layout, make the array and call [`Patch::load_from`], whose page also says how
    /// types convert.
    #[track_caller]
    pub fn load(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load");
        let stored = group.inspect::<T, D>(path.as_ref())?;
        let mut array = Self::zeros(group, dimension::<D>(&stored.header.shape))?;
        array.read(path.as_ref(), stored)?;
        Ok(array)
    }
}

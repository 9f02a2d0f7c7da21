//! NumPy's `.npy` files. Rank 0 handles the header, and every rank reads or writes its own elements.

use crate::algorithms::{Access, Order, lanes};
use crate::error::same_shape;
use crate::phase::Phase;
use crate::region::Region;
use crate::{Element, Error, GlobalArray, Group, MAX_AXES, Patch, Result};
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use ndarray::Dimension;
use ndarray_npy::npy::header::{Header, Layout, ReadHeaderError};
use rma_engine::Call;
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

const NATIVE: char = if cfg!(target_endian = "little") {
    '<'
} else {
    '>'
};
/// NumPy's own reader stops at a tenth of this.
const LONGEST_HEADER: u64 = 100_000;
const DEEPEST_HEADER: u32 = 6;

/// What rank 0 tells the others about a file.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Contents {
    shape: [usize; MAX_AXES],
    ndim: usize,
    offset: u64,
    fortran: u32,
    swapped: u32,
}

impl Group {
    /// Gives every rank the error of the first that has one. Collective.
    fn all_succeed<V>(&self, path: &Path, outcome: io::Result<V>) -> Result<V> {
        let own = if outcome.is_err() {
            self.rank()
        } else {
            usize::MAX
        };
        let cause = match (self.all_reduce(own, usize::min)?, outcome) {
            (usize::MAX, Ok(value)) => return Ok(value),
            (rank, outcome) => self.cause_on(rank, outcome)?,
        };
        let path = path.into();
        Err(Error::File { path, cause })
    }

    /// Runs `step` on rank 0, and gives all its error. Collective.
    fn on_first<V>(&self, path: &Path, step: impl FnOnce() -> io::Result<V>) -> Result<Option<V>> {
        self.all_succeed(path, (self.rank() == 0).then(step).transpose())
    }

    /// Checks that all ranks name one file. Collective.
    fn agree_on(&self, name: &str, path: &Path) -> Result<()> {
        let call = crate::agreement::fingerprint((name, path));
        self.agree(call, 0, &|| format!("{name}({path:?})"))
            .map(drop)
    }

    fn inspect<T: Element, D: Dimension>(&self, path: &Path) -> Result<Contents> {
        self.agree_on("load", path)?;
        let contents = self.on_first(path, || inspect(path, T::NUMPY, size_of::<T>(), D::NDIM))?;
        self.broadcast(0, contents.unwrap_or(Contents::zeroed()))
    }
}

/// The start of a file, to the end of its header. The parser trusts a header's length and depth.
fn header_bytes(file: &mut dyn Read) -> io::Result<Vec<u8>> {
    let bad = |cause: String| Err(io::Error::other(cause));
    let mut bytes = Vec::new();
    file.take(12).read_to_end(&mut bytes)?;
    let (start, len): (u64, u64) = match *bytes.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [2 | 3, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]).into()),
        _ => return Ok(bytes),
    };
    if len > LONGEST_HEADER {
        return bad(format!(
            "its header claims {len} bytes, and the limit is {LONGEST_HEADER}"
        ));
    }
    file.take((start + len).saturating_sub(12))
        .read_to_end(&mut bytes)?;
    let mut depths = bytes
        .iter()
        .skip(start as usize)
        .scan(0_u32, |depth, byte| {
            *depth += u32::from(b"([{".contains(byte));
            *depth = depth.saturating_sub(b")]}".contains(byte).into());
            Some(*depth)
        });
    if depths.any(|depth| depth > DEEPEST_HEADER) {
        return bad(format!(
            "its header nests more than {DEEPEST_HEADER} brackets"
        ));
    }
    Ok(bytes)
}

fn inspect(path: &Path, wanted: &str, element: usize, axes: Option<usize>) -> io::Result<Contents> {
    let bad = |cause: String| Err(io::Error::other(cause));
    let mut file = File::open(path)?;
    let header = match Header::from_reader(&mut &header_bytes(&mut file)?[..]) {
        Ok(header) => header,
        Err(ReadHeaderError::Io(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
            return Err(error);
        }
        Err(ReadHeaderError::Io(_)) => {
            return bad("the file is truncated: its header does not end".into());
        }
        Err(error) => return bad(format!("not a .npy file: {error}")),
    };
    let found = header.type_descriptor.as_string();
    let Some((order, _)) = found
        .and_then(|found| found.split_at_checked(1))
        .filter(|(order, name)| "<>=|".contains(order) && *name == wanted)
    else {
        let found = header.type_descriptor;
        return bad(format!(
            "wrong type: the file holds {found}, but the array holds '{NATIVE}{wanted}'"
        ));
    };
    let (shape, ndim) = (&header.shape, header.shape.len());
    if axes.is_some_and(|axes| axes != ndim) || ndim > MAX_AXES {
        let axes = axes.map_or(format!("at most {MAX_AXES}"), |axes| axes.to_string());
        return bad(format!(
            "wrong rank: the file has {ndim} axes, {shape:?}, but the array has {axes}"
        ));
    }
    let offset = file.stream_position()?;
    let bytes = (shape.iter()).fold(element as u128, |bytes, &len| {
        bytes.saturating_mul(len as u128)
    });
    let held = file.metadata()?.len().saturating_sub(offset);
    if u128::from(held) < bytes {
        return bad(format!(
            "the file is truncated: shape {shape:?} needs {bytes} bytes of data, but it holds {held}"
        ));
    }
    Ok(Contents {
        shape: std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0)),
        ndim,
        offset,
        fortran: header.layout.is_fortran().into(),
        swapped: ("<>".contains(order) && !order.starts_with(NATIVE)).into(),
    })
}

/// Writes this rank's elements to the file, or with [`Access::Write`] fills them from it.
///
/// # Safety
/// A phase borrows `region` as `access` needs, and it holds `T`.
unsafe fn each_lane<T: Element>(
    region: &Region,
    access: Access,
    file: &File,
    contents: &Contents,
) -> Result<io::Result<()>> {
    let mut outcome = Ok(());
    // SAFETY: the caller's contract.
    unsafe {
        lanes(&[region], access, Order::RowMajor, &mut |lane| {
            let at = contents.offset + (lane.at * size_of::<T>()) as u64;
            match access {
                _ if outcome.is_err() => (),
                Access::Read => outcome = file.write_all_at(cast_slice(lane.read::<T>(0)), at),
                Access::Write => {
                    let bytes = cast_slice_mut(lane.write::<T>());
                    outcome = file.read_exact_at(bytes, at);
                    if contents.swapped != 0 {
                        bytes
                            .chunks_exact_mut(T::PART_BYTES)
                            .for_each(<[u8]>::reverse);
                    }
                }
            }
        })?;
    }
    Ok(outcome)
}

/// # Files
///
/// Every rank passes the same path, on a file system that all share.
///
/// ```
/// # use ga_core::prelude::*;
/// # let world = ga_core::init()?;
/// # let path = std::env::temp_dir().join(format!("ga-core-{}.npy", std::process::id()));
/// GlobalArray::from_elem(&world, (5, 3), 0.5)?.save(&path)?;
/// assert_eq!(GlobalArray2::<f64>::load(&world, &path)?.sum()?, 7.5);
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), ga_core::Error>(())
/// ```
impl<T: Element, D: Dimension> Patch<T, D> {
    /// Writes the patch to a `.npy` file, in C order. Collective.
    ///
    /// The data go to a `.part` file beside it, which takes the old file's place once it is whole and
    /// on disk. Only a killed job leaves that file behind.
    ///
    /// Ghost cells are not saved, so set those that hold a boundary condition again after loading.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("save");
        let (group, path) = (self.group(), path.as_ref());
        group.agree_on("save", path)?;
        let _phase = Phase::open("save", &[self.region()])?;
        let header = Header {
            type_descriptor: (format!("'{NATIVE}{}'", T::NUMPY).parse()).expect("a Python string"),
            layout: Layout::Standard,
            shape: self.shape().into(),
        };
        let header = header.to_bytes().expect("a short header");
        let contents = Contents {
            offset: header.len() as u64,
            ..Contents::zeroed()
        };
        // A link keeps pointing at its file.
        let target = fs::canonicalize(path).unwrap_or(path.into());
        let tag = group.broadcast(
            0,
            crate::agreement::fingerprint(std::time::SystemTime::now()),
        )?;
        let temporary = target.with_file_name(format!("ga-core-{tag:016x}.part"));
        group.on_first(path, || File::create_new(&temporary).map(drop))?;
        let write = || {
            let file = group.all_succeed(
                path,
                File::options().read(true).write(true).open(&temporary),
            )?;
            // Linux's NFS client widens a write to its page, over other hosts' bytes, unless the file
            // has a shared lock. Other file systems need none, and some have none.
            let _ = file.try_lock_shared();
            group.on_first(path, || begin(&file, &header, &target))?;
            // SAFETY: the phase, and the patch holds `T`.
            let written = unsafe { each_lane::<T>(self.region(), Access::Read, &file, &contents)? };
            group.all_succeed(path, written.and_then(|()| file.sync_all()))?;
            group
                .on_first(path, || fs::rename(&temporary, &target))
                .map(drop)
        };
        write().inspect_err(|_| drop(fs::remove_file(&temporary)))
    }

    /// Fills the patch from a `.npy` file of its type and shape, in either order of axes or bytes.
    /// Collective. Only a read that fails half way leaves it changed. Ghost cells keep their values.
    #[track_caller]
    pub fn load_from(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::enter("load_from");
        let contents = self.group().inspect::<T, D>(path.as_ref())?;
        self.read(path.as_ref(), &contents)
    }

    fn read(&mut self, path: &Path, contents: &Contents) -> Result<()> {
        let (group, region) = (self.group(), self.region());
        let _phase = Phase::open("load", &[region])?;
        same_shape(self.shape(), &contents.shape[..contents.ndim])?;
        let file = group.all_succeed(path, File::open(path))?;
        let reversed = region.with(region.selection.transposed());
        let region = if contents.fortran != 0 {
            &reversed
        } else {
            region
        };
        // SAFETY: the phase, and the patch holds `T` and is borrowed mutably.
        group.all_succeed(path, unsafe {
            each_lane::<T>(region, Access::Write, &file, contents)?
        })
    }
}

/// Writes the header, and gives the temporary the permissions of the file that it will replace.
fn begin(temporary: &File, header: &[u8], target: &Path) -> io::Result<()> {
    match fs::metadata(target) {
        Ok(old) if !old.is_file() => return Err(io::Error::other("not a regular file")),
        Ok(old) => temporary.set_permissions(old.permissions())?,
        Err(_) => (),
    }
    temporary.write_all_at(header, 0)
}

impl<T: Element, D: Dimension> GlobalArray<T, D> {
    /// An array of regular blocks, from a `.npy` file of its type. Collective.
    ///
    /// For another layout, make the array and call [`Patch::load_from`].
    #[track_caller]
    pub fn load(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("load");
        let contents = group.inspect::<T, D>(path.as_ref())?;
        let shape = crate::selection::dimension::<D>(&contents.shape[..contents.ndim]);
        let mut array = Self::zeros(group, shape)?;
        array.read(path.as_ref(), &contents).map(|()| array)
    }
}

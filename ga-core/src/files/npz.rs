//! Reading `.npz` files. Rank 0 reads, checks and unpacks them, and puts the elements in their places.

use super::CHUNK;
use super::header::{MAGIC, NpyHeader, RawHeader, StoredArray, header_bytes};
use crate::geometry::tile::{chunks, dimension};
use crate::storage::phase::Phase;
use crate::values::error::same_shape;
use crate::{Element, GlobalArray, Group, Patch, Result};
use ndarray::{Dimension, Ix0};
use rma_engine::{Call, Op};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use zip::ZipArchive;
use zip::read::ZipFile;

type Archive = ZipArchive<BufReader<File>>;

/// Ends each name in the list that rank 0 sends to the other ranks.
const NAME_END: char = '\0';

/// An open `.npz` file: a [`Checkpoint`](crate::Checkpoint), or one from NumPy's `savez` or
/// `savez_compressed`.
///
/// Only rank 0 needs to see the file. Types convert as in [`Patch::load_from`], and every array is
/// checked against its checksum. If the file is replaced meanwhile, the reader goes on reading the old file.
#[derive(Debug)]
pub struct NpzReader {
    group: Group,
    path: PathBuf,
    names: Vec<String>,
    /// Only rank 0 has the archive.
    archive: Option<Archive>,
}

/// What a pass over an array in the file does with the values.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// Discards them, and so only checks their types and their checksum.
    Check,
    Store,
}

/// Whether a member of the archive starts as a `.npy` file does. NumPy loads such a member as an array,
/// whatever its name.
fn holds_an_array(archive: &mut Archive, member: &str) -> bool {
    let Ok(mut entry) = archive.by_name(member) else {
        return false;
    };
    let mut start = [0; MAGIC.len()];
    entry.read_exact(&mut start).is_ok() && start == *MAGIC
}

/// The names of the archive's arrays, each followed by [`NAME_END`].
fn list_arrays(archive: &mut Archive) -> io::Result<String> {
    let mut members = Vec::new();
    for name in archive.file_names() {
        members.push(name?.into_owned());
    }
    let mut names = String::new();
    for member in members {
        if member.ends_with(".npy") || holds_an_array(archive, &member) {
            names += member.strip_suffix(".npy").unwrap_or(&member);
            names.push(NAME_END);
        }
    }
    Ok(names)
}

impl NpzReader {
    /// Opens the file. Collective. If there is no such file, the error's kind is `NotFound`.
    #[track_caller]
    pub fn open(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("open");
        let path = path.as_ref();
        let _phase = Phase::on(group, "open", &[], &path)?;
        let mut list = String::new();
        let archive = group.on_first(path, || {
            let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
            list = list_arrays(&mut archive)?;
            Ok(archive)
        })?;
        let list = group.text_of(0, list)?;
        let names = list.split_terminator(NAME_END).map(String::from).collect();
        Ok(NpzReader {
            group: group.clone(),
            path: path.into(),
            names,
            archive,
        })
    }

    /// The names of the arrays and scalars, in the file's order. Local.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The path by which errors name an array.
    fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The `.npy` file of the array `name`, within the archive. Only rank 0 calls this.
    fn entry(&mut self, name: &str) -> io::Result<ZipFile<'_, BufReader<File>>> {
        if !self.names.iter().any(|known| known == name) {
            let cause = format!("no such array: the file has {:?}", self.names);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let archive = self.archive.as_mut().expect("rank 0 has it");
        let mut member = format!("{name}.npy");
        if archive.index_for_name(&member).is_none() {
            member = name.into();
        }
        Ok(archive.by_name(&member)?)
    }

    /// The shape and type of an array. Collective.
    #[track_caller]
    pub fn header(&mut self, name: &str) -> Result<NpyHeader> {
        let _call = Call::enter("header");
        let group = self.group.clone();
        let path = self.path_of(name);
        let _phase = Phase::on(&group, "header", &[], &path)?;
        group.share_header(&path, || {
            let mut entry = self.entry(name)?;
            Ok(RawHeader {
                file_len: entry.size(),
                bytes: header_bytes(&mut entry)?,
            })
        })
    }

    /// Reads an array's header, and checks it against an array of `T` and `D`. Collective.
    fn inspect<T: Element, D: Dimension>(&mut self, name: &str) -> Result<StoredArray> {
        let header = self.header(name)?;
        self.group.check_header::<T, D>(&self.path_of(name), header)
    }

    /// An array, in regular blocks. Collective.
    #[track_caller]
    pub fn load<T: Element, D: Dimension>(&mut self, name: &str) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("load");
        let stored = self.inspect::<T, D>(name)?;
        let mut array = GlobalArray::zeros(&self.group, dimension::<D>(&stored.header.shape))?;
        self.read(name, stored, &mut array, &[Pass::Store])?;
        Ok(array)
    }

    /// Fills a patch that has the array's shape. Its ghost cells keep their values. Collective.
    ///
    /// The array is read twice, first only to check it, so that a damaged array leaves the patch unchanged.
    #[track_caller]
    pub fn load_into<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        patch: &mut Patch<T, D>,
    ) -> Result<()> {
        let _call = Call::enter("load_into");
        let stored = self.inspect::<T, D>(name)?;
        self.read(name, stored, patch, &[Pass::Check, Pass::Store])
    }

    /// The value of an array with no axes, on every rank. Collective.
    #[track_caller]
    pub fn scalar<T: Element>(&mut self, name: &str) -> Result<T> {
        let _call = Call::enter("scalar");
        self.load::<T, Ix0>(name)?.get_element(())
    }

    /// A short ASCII string that NumPy has saved, as bytes or as text. Collective.
    pub(crate) fn word(&mut self, name: &str) -> Result<String> {
        const MOST_BYTES: u64 = 256;
        let group = self.group.clone();
        let path = self.path_of(name);
        let word = group.on_first(&path, || {
            let mut entry = self.entry(name)?;
            header_bytes(&mut entry)?;
            let mut bytes = Vec::new();
            entry.take(MOST_BYTES).read_to_end(&mut bytes)?;
            // NumPy's text has four bytes for each character. In ASCII, three of the four are zero.
            bytes.retain(|&byte| byte != 0);
            Ok(bytes.into_iter().map(char::from).collect())
        })?;
        group.text_of(0, word.unwrap_or_default())
    }

    /// Rank 0 reads the array `name` once for each of `passes`. Collective.
    fn read<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        stored: StoredArray,
        patch: &mut Patch<T, D>,
        passes: &[Pass],
    ) -> Result<()> {
        let StoredArray {
            header,
            mut decoder,
        } = stored;
        let group = self.group.clone();
        let path = self.path_of(name);
        let transposed = patch.t();
        let _phase = Phase::on(&group, "load", &[patch.region()], &())?;
        same_shape(patch.shape(), &header.shape)?;
        // A file in Fortran's order holds the transpose in C's order.
        let region = if header.fortran_order {
            transposed.region()
        } else {
            patch.region()
        };
        let mut buffer = vec![T::zeroed(); patch.len().min(CHUNK)];
        let mut read_once = |pass: Pass| -> io::Result<()> {
            let mut entry = self.entry(name)?;
            header_bytes(&mut entry)?;
            for range in chunks(0..patch.len(), CHUNK) {
                let values = &mut buffer[..range.len()];
                decoder.decode(range.start, values, &mut |bytes| entry.read_exact(bytes))?;
                if pass == Pass::Store {
                    let start = values.as_mut_ptr().cast();
                    // SAFETY: the buffer holds the range until the put is complete, and the phase
                    // borrows the patch mutably.
                    let put = |handle: &mut _| unsafe {
                        region.start_range(Op::Put, range, start, handle)
                    };
                    region.storage.completing(put).map_err(io::Error::other)?;
                }
            }
            // `zip` compares the checksum only when a read reaches the end of the entry.
            io::copy(&mut entry, &mut io::sink())?;
            Ok(())
        };
        group.on_first(&path, || {
            for &pass in passes {
                read_once(pass)?;
            }
            Ok(())
        })?;
        Ok(())
    }
}

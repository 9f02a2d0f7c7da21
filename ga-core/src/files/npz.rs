//! Reading `.npz` files. Rank 0 reads, checks and unpacks them, and puts the elements in their places.

use super::CHUNK;
use super::decoder::Decoder;
use super::header::{NpyHeader, header_bytes};
use crate::geometry::tile::{chunks, dimension};
use crate::storage::phase::Phase;
use crate::values::error::{file_error, same_shape};
use crate::{Element, GlobalArray, Group, Patch, Result};
use ndarray::{Dimension, Ix0};
use rma_engine::{Call, Op};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use zip::ZipArchive;

/// An open `.npz` file: a [`Checkpoint`](crate::Checkpoint), or one from NumPy's `savez` or
/// `savez_compressed`.
///
/// Only rank 0 needs to see the file. Types convert as in [`Patch::load_from`], and every array is
/// checked against its checksum. If the file is replaced meanwhile, this goes on reading the old one.
#[derive(Debug)]
pub struct NpzReader {
    group: Group,
    path: PathBuf,
    names: Vec<String>,
    archive: Option<ZipArchive<BufReader<File>>>,
}

/// NumPy loads a member that starts as a `.npy` file does, whatever its name.
fn holds_an_array(archive: &mut ZipArchive<BufReader<File>>, member: &str) -> bool {
    let mut start = [0; 6];
    let is_read = archive
        .by_name(member)
        .is_ok_and(|mut entry| entry.read_exact(&mut start).is_ok());
    is_read && start == *b"\x93NUMPY"
}

impl NpzReader {
    /// Opens the file. Collective. If there is none, the error's kind is `NotFound`.
    #[track_caller]
    pub fn open(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("open");
        let (path, mut names) = (path.as_ref(), String::new());
        let _phase = Phase::on(group, "open", &[], &path)?;
        let archive = group.on_first(path, || {
            let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
            let mut members = Vec::new();
            for name in archive.file_names() {
                members.push(name?.into_owned());
            }
            for member in members {
                if member.ends_with(".npy") || holds_an_array(&mut archive, &member) {
                    names += member.strip_suffix(".npy").unwrap_or(&member);
                    names.push('\0');
                }
            }
            Ok(archive)
        })?;
        let names = group
            .text_of(0, names)?
            .split_terminator('\0')
            .map(String::from)
            .collect();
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

    /// How errors name an array.
    fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The bytes of one `.npy` file, and their number. Only rank 0 calls this.
    fn entry(&mut self, name: &str) -> io::Result<(impl Read + '_, u64)> {
        if !self.names.iter().any(|known| known == name) {
            let cause = format!("no such array: the file has {:?}", self.names);
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
        }
        let archive = self.archive.as_mut().expect("rank 0 has it");
        let mut member = format!("{name}.npy");
        if archive.index_for_name(&member).is_none() {
            member = name.into();
        }
        let entry = archive.by_name(&member)?;
        let len = entry.size();
        Ok((entry, len))
    }

    /// The shape and type of an array. Collective.
    #[track_caller]
    pub fn header(&mut self, name: &str) -> Result<NpyHeader> {
        let _call = Call::enter("header");
        let (group, path) = (self.group.clone(), self.path_of(name));
        let _phase = Phase::on(&group, "header", &[], &path)?;
        group.share_header(&path, || {
            let (mut entry, len) = self.entry(name)?;
            Ok((header_bytes(&mut entry)?, len))
        })
    }

    fn inspect<T: Element, D: Dimension>(&mut self, name: &str) -> Result<(NpyHeader, Decoder)> {
        let header = self.header(name)?;
        let decoder = header
            .decoder::<T>(D::NDIM)
            .map_err(|error| file_error(&self.path_of(name), &error));
        Ok((header, self.group.all_ok(decoder)?))
    }

    /// An array, in regular blocks. Collective.
    #[track_caller]
    pub fn load<T: Element, D: Dimension>(&mut self, name: &str) -> Result<GlobalArray<T, D>> {
        let _call = Call::enter("load");
        let contents = self.inspect::<T, D>(name)?;
        let mut array = GlobalArray::zeros(&self.group, dimension::<D>(&contents.0.shape))?;
        self.read(name, contents, &mut array, false).map(|()| array)
    }

    /// Fills a patch of the array's shape, whose ghost cells keep their values. Collective.
    ///
    /// It reads the array twice, so that a damaged one leaves the patch as it was.
    #[track_caller]
    pub fn load_into<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        patch: &mut Patch<T, D>,
    ) -> Result<()> {
        let _call = Call::enter("load_into");
        let contents = self.inspect::<T, D>(name)?;
        self.read(name, contents, patch, true)
    }

    /// The value of an array with no axes, on every rank. Collective.
    #[track_caller]
    pub fn scalar<T: Element>(&mut self, name: &str) -> Result<T> {
        let _call = Call::enter("scalar");
        self.load::<T, Ix0>(name)?.get_element(())
    }

    /// A short ASCII string that NumPy has saved, as bytes or as text. Collective.
    pub(crate) fn word(&mut self, name: &str) -> Result<String> {
        let (group, path) = (self.group.clone(), self.path_of(name));
        let word = group.on_first(&path, || {
            let (mut entry, mut bytes) = (self.entry(name)?.0, Vec::new());
            header_bytes(&mut entry)?;
            entry.take(256).read_to_end(&mut bytes)?;
            Ok(bytes
                .into_iter()
                .filter(|&byte| byte != 0)
                .map(char::from)
                .collect())
        })?;
        group.text_of(0, word.unwrap_or_default())
    }

    fn read<T: Element, D: Dimension>(
        &mut self,
        name: &str,
        (header, mut decoder): (NpyHeader, Decoder),
        patch: &mut Patch<T, D>,
        check_first: bool,
    ) -> Result<()> {
        let (group, path, reversed) = (self.group.clone(), self.path_of(name), patch.t());
        let _phase = Phase::on(&group, "load", &[patch.region()], &())?;
        same_shape(patch.shape(), &header.shape)?;
        let region = if header.fortran_order {
            reversed.region()
        } else {
            patch.region()
        };
        let mut buffer = vec![T::zeroed(); patch.len().min(CHUNK)];
        let mut pass = |stores: bool| -> io::Result<()> {
            let mut entry = self.entry(name)?.0;
            header_bytes(&mut entry)?;
            for range in chunks(0..patch.len(), CHUNK) {
                let values = &mut buffer[..range.len()];
                decoder.decode(range.start, values, &mut |bytes| entry.read_exact(bytes))?;
                if stores {
                    let start = values.as_mut_ptr().cast();
                    // SAFETY: the buffer holds the range until the put is complete, and the phase
                    // borrows the patch mutably.
                    let put = |handle: &mut _| unsafe {
                        region.start_range(Op::Put, range, start, handle)
                    };
                    region.storage.completing(put).map_err(io::Error::other)?;
                }
            }
            // The checksum is compared at the end of the data.
            io::copy(&mut entry, &mut io::sink()).map(drop)
        };
        let read = || {
            if check_first {
                pass(false)?;
            }
            pass(true)
        };
        group.on_first(&path, read).map(drop)
    }
}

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

impl NpzReader {
    /// Opens the file. Collective. If there is none, the error's kind is `NotFound`.
    #[track_caller]
    pub fn open(group: &Group, path: impl AsRef<Path>) -> Result<Self> {
        let _call = Call::enter("open");
        let (path, mut names) = (path.as_ref(), String::new());
        let _phase = Phase::on(group, "open", &[], &path)?;
        let archive = group.on_first(path, || {
            let archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
            for name in archive.file_names() {
                names.extend(name?.strip_suffix(".npy").map(|name| format!("{name}\0")));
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
        let entry = self
            .archive
            .as_mut()
            .expect("rank 0 has it")
            .by_name(&format!("{name}.npy"))?;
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
        // The checksum is compared at the end of the data.
        let finish = |mut entry: &mut dyn Read| io::copy(&mut entry, &mut io::sink()).map(drop);
        let read = || {
            if check_first {
                finish(&mut self.entry(name)?.0)?;
            }
            let (mut entry, mut buffer) = (
                self.entry(name)?.0,
                vec![T::zeroed(); patch.len().min(CHUNK)],
            );
            header_bytes(&mut entry)?;
            for range in chunks(0..patch.len(), CHUNK) {
                decoder.decode(&mut buffer[..range.len()], &mut |bytes| {
                    entry.read_exact(bytes)
                })?;
                let start = buffer.as_mut_ptr().cast();
                // SAFETY: the buffer holds the range until the put is complete, and the phase borrows
                // the patch mutably.
                let put =
                    |handle: &mut _| unsafe { region.start_range(Op::Put, range, start, handle) };
                region.storage.completing(put).map_err(io::Error::other)?;
            }
            finish(&mut entry)
        };
        group.on_first(&path, read).map(drop)
    }
}

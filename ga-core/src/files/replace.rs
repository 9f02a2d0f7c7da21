//! Replacing a file as a whole, so that a kill at any point leaves the old one or the new one.

#![forbid(unsafe_code)]

use crate::groups::agreement::fingerprint;
use crate::{Group, Result};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

impl Group {
    /// Has `write` fill a temporary file beside `path`, and then renames that file to `path`. Collective.
    ///
    /// `write` gets the temporary file's path, and on rank 0 also the open file. `write` must sync the
    /// data to disk.
    pub(super) fn replace_file(
        &self,
        path: &Path,
        write: impl FnOnce(&Path, Option<File>) -> Result<()>,
    ) -> Result<()> {
        // If `path` is a symbolic link, the file that it points to is replaced, and the link stays.
        let target = fs::canonicalize(path).unwrap_or(path.into());
        let own_tag = fingerprint((std::time::SystemTime::now(), std::process::id()));
        let tag = self.broadcast(0, own_tag)?;
        let temporary = target.with_file_name(format!("ga-core-{tag:016x}.part"));
        let write_and_commit = || {
            let file = self.on_first(path, || create(&temporary, &target))?;
            write(&temporary, file)?;
            self.on_first(path, || commit(&temporary, &target))?;
            Ok(())
        };
        let outcome = write_and_commit();
        if outcome.is_err() {
            // The file may not exist, or another rank may have removed it already.
            let _ = fs::remove_file(&temporary);
        }
        outcome
    }
}

/// Creates the temporary file, with the permissions of the file that it will replace.
fn create(temporary: &Path, target: &Path) -> io::Result<File> {
    let file = File::create_new(temporary)?;
    let Ok(old) = fs::metadata(target) else {
        return Ok(file);
    };
    if !old.is_file() {
        return Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "not a regular file",
        ));
    }
    // The other ranks have yet to open the file, so it stays writable until `commit`.
    const OWNER_READS_AND_WRITES: u32 = 0o600;
    let mode = old.permissions().mode() | OWNER_READS_AND_WRITES;
    file.set_permissions(fs::Permissions::from_mode(mode))?;
    Ok(file)
}

/// Gives the temporary file the old file's exact permissions, and then its name.
fn commit(temporary: &Path, target: &Path) -> io::Result<()> {
    if let Ok(old) = fs::metadata(target) {
        fs::set_permissions(temporary, old.permissions())?;
    }
    fs::rename(temporary, target)?;
    // Syncing the folder makes the new name outlast a power cut. Some file systems cannot sync a folder.
    let _ = File::open(target.with_file_name(".")).and_then(|folder| folder.sync_all());
    Ok(())
}

//! Replacing a file as a whole, so that a kill at any point leaves the old one or the new one.

#![forbid(unsafe_code)]

use crate::groups::agreement::fingerprint;
use crate::{Group, Result};
use std::fs::{self, File};
use std::io;
use std::path::Path;

impl Group {
    /// Lets `write` fill a new file beside `path`, and then renames that. Collective.
    ///
    /// `write` gets the file's path, and on rank 0 the file. It syncs what it writes.
    pub(super) fn replace_file(
        &self,
        path: &Path,
        write: impl FnOnce(&Path, Option<File>) -> Result<()>,
    ) -> Result<()> {
        // A link keeps pointing at its file.
        let target = fs::canonicalize(path).unwrap_or(path.into());
        let tag = self.broadcast(
            0,
            fingerprint((std::time::SystemTime::now(), std::process::id())),
        )?;
        let temporary = target.with_file_name(format!("ga-core-{tag:016x}.part"));
        let steps = || {
            write(
                &temporary,
                self.on_first(path, || create(&temporary, &target))?,
            )?;
            self.on_first(path, || commit(&temporary, &target))
                .map(drop)
        };
        steps().inspect_err(|_| drop(fs::remove_file(&temporary)))
    }
}

/// The new file has the permissions of the one that it will replace.
fn create(temporary: &Path, target: &Path) -> io::Result<File> {
    let file = File::create_new(temporary)?;
    match fs::metadata(target) {
        Ok(old) if !old.is_file() => Err(io::Error::new(
            io::ErrorKind::InvalidInput,
            "not a regular file",
        )),
        // Other ranks have yet to open it.
        Ok(old) => file.set_permissions(writable(&old)).map(|()| file),
        Err(_) => Ok(file),
    }
}

fn writable(old: &fs::Metadata) -> fs::Permissions {
    use std::os::unix::fs::PermissionsExt;
    fs::Permissions::from_mode(old.permissions().mode() | 0o600)
}

fn commit(temporary: &Path, target: &Path) -> io::Result<()> {
    if let Ok(old) = fs::metadata(target) {
        fs::set_permissions(temporary, old.permissions())?;
    }
    fs::rename(temporary, target)?;
    // This makes the new name outlast a power cut, on the file systems that can.
    let _ = File::open(target.with_file_name(".")).and_then(|folder| folder.sync_all());
    Ok(())
}

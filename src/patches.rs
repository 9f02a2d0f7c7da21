//! What `ga-rs run` tells the library that it preloads into a program.

#![forbid(unsafe_code)]

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

/// The environment variable that holds [`Patches`], as JSON. The library removes it.
pub const VARIABLE: &str = "GA_RS_RUN_PATCHES";

#[derive(Serialize, Deserialize)]
pub struct Patches {
    /// The id of the program's process, which is the only process to patch. A library of the program
    /// may start a child process before the preloaded library has removed [`VARIABLE`].
    pub process: u32,
    pub files: Vec<PatchedFile>,
    /// The user's own value of `LD_PRELOAD`, which the preloaded library restores.
    pub users_preload: Option<OsString>,
    /// The descriptors by which `LD_PRELOAD` names libraries. The preloaded library closes them.
    pub descriptors: Vec<i32>,
}

/// An executable or a shared library.
#[derive(Serialize, Deserialize)]
pub struct PatchedFile {
    pub id: FileId,
    pub name: String,
    pub functions: Vec<Function>,
}

/// A function to redirect to the ga-rs function of the same name. If ga-rs has no such function, a
/// call stops the job.
#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// The address that the file states, to which the loader adds an offset.
    pub address: u64,
}

/// Tells a file from any other, and from a later version of itself.
#[derive(Serialize, Deserialize, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
    modified: i64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> FileId {
        FileId {
            device: metadata.dev(),
            inode: metadata.ino(),
            modified: metadata.mtime(),
        }
    }
}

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
    /// The program's process. One of its libraries may start a child before ours has cleared the environment.
    pub process: u32,
    pub files: Vec<PatchedFile>,
    /// The value that `LD_PRELOAD` had, and gets back.
    pub users_preload: Option<OsString>,
    /// The descriptors that were left open for the loader.
    pub descriptors: Vec<i32>,
}

/// An executable or a shared library.
#[derive(Serialize, Deserialize)]
pub struct PatchedFile {
    pub id: FileId,
    pub name: String,
    pub functions: Vec<Function>,
}

/// A function that must lead to ours of the same name, or else stop the job.
#[derive(Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// As in the file, before the loader has moved it.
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

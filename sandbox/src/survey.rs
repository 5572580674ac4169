//! Describes the files of a sandbox, so that the audit can compare two runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// The paths that differ from the first survey's; `None` for one that is gone.
    pub changed: BTreeMap<String, Option<Entry>>,
    /// What [`Sandbox::restore`](crate::Sandbox::restore) takes, if every changed file was copied.
    pub snapshot: Option<PathBuf>,
    /// The latest mtime that is not in the future, in nanoseconds since 1970.
    pub newest_stamp: i128,
    /// If the last step was a commit: the writable paths whose content, metadata or absence it saw.
    pub read: Vec<String>,
    /// If the last step was a commit: it listed a directory that it or its parents had changed.
    pub listed_own_changes: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// Kind, mode, owner, extended attributes, inode flags, unusual blocks, and the number of names
    /// of a file that has several.
    pub attributes: String,
    /// A digest of the bytes, or of a symlink's target. For git's index it covers what is staged.
    pub content: String,
    /// A file that holds those bytes.
    pub copy: Option<PathBuf>,
    /// Nanoseconds since 1970, or `None` if the first survey found the same.
    pub modified: Option<i128>,
}

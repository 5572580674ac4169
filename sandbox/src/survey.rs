//! Describes the files of a sandbox, so that the audit can compare two runs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The differences between the writable folders now and at the first survey.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// The paths that differ from the first survey. A path that is gone maps to `None`.
    pub changed: BTreeMap<String, Option<Entry>>,
    /// The file to pass to [`Sandbox::restore`](crate::Sandbox::restore). It is `None` unless every
    /// changed file was copied.
    pub snapshot: Option<PathBuf>,
    /// The latest mtime that is not in the future, in nanoseconds since 1970.
    pub newest_stamp: i128,
    /// The writable paths whose content, metadata or absence the last step saw, if that step was a
    /// commit.
    pub read: Vec<String>,
    /// Whether the last step was a commit whose command listed a directory that it or its parents
    /// had changed.
    pub listed_own_changes: bool,
}

/// The state of one changed path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The path's kind, mode, owner, extended attributes and inode flags. It also gives the block
    /// count where that is unusual, and the link count of a file with several names.
    pub attributes: String,
    /// A digest of the bytes, or of a symlink's target. For git's index it covers what is staged.
    pub content: String,
    /// A file that holds those bytes.
    pub copy: Option<PathBuf>,
    /// The mtime in nanoseconds since 1970, or `None` if the first survey found the same mtime.
    pub modified: Option<i128>,
}

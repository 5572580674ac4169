//! Names the properties of a path that a speculation can depend on.

use serde::{Deserialize, Serialize};

/// A property of a path that a speculation relied on. Each is one kind of dependency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aspect {
    /// Whether the path exists, and its kind, mode and owner.
    Lookup,
    /// Where a symlink points.
    Target,
    /// What a write leaves unchanged besides the bytes: extended attributes, and a file's link
    /// count.
    Attributes,
    /// A file's bytes.
    Content,
    /// Everything that `stat` returns.
    Metadata,
    /// A directory's names and their kinds.
    Entries,
}

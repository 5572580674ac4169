//! Names the properties of a path that a speculation can depend on.

use serde::{Deserialize, Serialize};

/// The kinds of dependency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Aspect {
    /// Whether the path exists, and its kind, mode and owner.
    Lookup,
    /// Where a symlink points.
    Target,
    /// What a write keeps besides: extended attributes, and a file's link count.
    Attributes,
    /// A file's bytes.
    Content,
    /// All that `stat` tells.
    Metadata,
    /// A directory's names and their kinds.
    Entries,
}

//! Holds the result of tracing a speculation, which verification and the commit read.

use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::FileType;

use crate::linux::clock::{SECOND, Stamp};
use crate::linux::dependency::Dependency;
use crate::linux::files::Stat;
use crate::linux::layer::Change;
use crate::linux::network::NetworkUse;

/// A command that sleeps this long in all may be giving another program time.
pub(crate) const NOTABLE_SLEEP: Stamp = SECOND / 2;

/// Everything that the tracer observed of a finished speculation.
#[derive(Default)]
pub(crate) struct Trace {
    /// The dependencies, with each directory before the paths in it.
    pub(crate) dependencies: Vec<Dependency>,
    /// The paths and inodes of the real files that the command locked.
    pub(crate) locks: Vec<(PathBuf, u64)>,
    pub(crate) known_stamps: KnownStamps,
    /// No reading of a clock by the command was earlier than this.
    pub(crate) coarse_start: Stamp,
    /// For each mount point, the size of the files that the command wrote and then removed or
    /// overwrote.
    pub(crate) discarded: FxHashMap<PathBuf, u64>,
    /// The time in which some thread slept. It is counted only in a shared workspace.
    pub(crate) slept: Stamp,
    pub(crate) network: NetworkUse,
    /// The command has tried to add or remove a name of a base's file that has several.
    pub(crate) has_relinked: bool,
    /// The layer's copies of such files, by inode, each with the path that it was copied from.
    pub(crate) linked_sources: FxHashMap<u64, PathBuf>,
    /// The layer's copies of renamed directories, by inode, each with its old path.
    pub(crate) copied_directories: FxHashMap<u64, PathBuf>,
}

impl Trace {
    /// Returns a path of the real file of which this change is only a new name, if it is one.
    pub(crate) fn linked_source(&self, change: &Change) -> Option<&Path> {
        let Change::File(stat) = change else { return None };
        self.linked_sources.get(&stat.inode).map(PathBuf::as_path)
    }
}

/// What a command knows of the mtimes of its own writes.
#[derive(Default)]
pub(crate) struct KnownStamps {
    /// Each mtime that a `stat` returned, with the size that a regular file had then. The size
    /// shows when a file has been written since, as after the `fstat` that opens a stream. The
    /// command has not seen that file's final mtime.
    pub(super) seen: FxHashSet<(Stamp, Option<u64>)>,
    /// A path whose mtime the command may have seen, where the tracer does not know the value.
    pub(super) unknown: Option<PathBuf>,
    /// A path to which the command gave an mtime of its choice. The value may come from the clock,
    /// as with `utime(time())`, and may then be as old as the speculation.
    pub(crate) chosen: Option<PathBuf>,
}

impl KnownStamps {
    /// Returns a path that prevents the mtimes of these files from moving, if there is one.
    pub(crate) fn fixed_path<'a>(
        &'a self,
        mut files: impl Iterator<Item = (&'a Path, &'a Stat)>,
    ) -> Option<&'a Path> {
        let is_seen =
            |stat: &Stat| self.seen.contains(&version(stat.kind(), stat.modified, stat.size));
        let known = self.chosen.as_deref().or(self.unknown.as_deref());
        known.or_else(|| files.find(|(_, stat)| is_seen(stat)).map(|(path, _)| path))
    }
}

pub(super) fn version(kind: FileType, modified: Stamp, size: u64) -> (Stamp, Option<u64>) {
    (modified, kind.is_file().then_some(size))
}

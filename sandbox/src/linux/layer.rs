//! Holds the writes of a finished speculation, which its children run on and its commit applies.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::{Bound, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::linux::clock::Stamp;
use crate::linux::contain::Layout;
use crate::linux::files::Stat;

pub(crate) struct Layer {
    pub(crate) id: u64,
    pub(crate) folder: Arc<LayerFolder>,
    /// The changes, keyed by the path that commands see. A directory comes before the paths in it.
    pub(crate) changes: BTreeMap<PathBuf, Change>,
    /// The volumes in which the speculation wrote anything.
    pub(crate) volumes: Vec<usize>,
    pub(crate) started: Stamp,
    pub(crate) ended: Stamp,
    /// The range of the mtimes that the speculation gave to files, if it gave any.
    pub(crate) stamps: Option<RangeInclusive<Stamp>>,
    /// The status of each changed path in the real directory just after the commit, which sets
    /// this.
    pub(crate) placed: OnceLock<FxHashMap<PathBuf, Stat>>,
}

pub(crate) enum Change {
    Removed,
    /// A regular file or a symlink.
    File(Stat),
    Directory(Directory),
}

/// A directory in a layer. Most directories are there only because something beneath them changed.
pub(crate) struct Directory {
    pub(crate) stat: Stat,
    /// The directory hides the one of the same name in the layers below.
    pub(crate) is_opaque: bool,
    pub(crate) is_new: bool,
    pub(crate) sets_attributes: bool,
    pub(crate) sets_modified: bool,
}

impl Change {
    pub(crate) fn stat(&self) -> Option<&Stat> {
        match self {
            Self::Removed => None,
            Self::File(stat) | Self::Directory(Directory { stat, .. }) => Some(stat),
        }
    }

    /// Returns the mtime that a commit carries over, if there is one.
    pub(crate) fn stamp(&self) -> Option<Stamp> {
        match self {
            Self::Directory(directory) if !directory.sets_modified => None,
            _ => self.stat().map(|stat| stat.modified),
        }
    }

    pub(crate) fn is_write(&self) -> bool {
        !matches!(
            self,
            Self::Directory(Directory { sets_attributes: false, sets_modified: false, .. })
        )
    }
}

/// The folder that holds a layer's files. It is deleted in the background when its last owner drops
/// it.
pub(crate) struct LayerFolder {
    pub(crate) path: PathBuf,
    /// The channel to the thread that deletes folders.
    pub(crate) deleter: Sender<PathBuf>,
}

impl Drop for LayerFolder {
    fn drop(&mut self) {
        let _ = self.deleter.send(std::mem::take(&mut self.path));
    }
}

impl Layer {
    /// Returns the paths whose mtimes a commit carries over.
    pub(crate) fn stamped(&self) -> impl Iterator<Item = (&Path, &Stat)> {
        let stamped = self.changes.iter().filter(|(_, change)| change.stamp().is_some());
        stamped.filter_map(|(path, change)| Some((path.as_path(), change.stat()?)))
    }

    /// Returns what an mtime becomes when a commit moves the layer's own mtimes by `shift`.
    pub(crate) fn shifted(&self, stamp: Stamp, shift: Stamp) -> Stamp {
        if self.made(stamp) { stamp + shift } else { stamp }
    }

    /// Whether the speculation's own writes made this stamp, as opposed to its being set on purpose
    /// or carried over from the base.
    pub(crate) fn made(&self, stamp: Stamp) -> bool {
        self.started < stamp && stamp <= self.ended
    }

    pub(crate) fn children<'a>(
        &'a self,
        directory: &'a Path,
    ) -> impl Iterator<Item = (&'a OsStr, &'a Change)> {
        self.changes
            .range::<Path, _>((Bound::Excluded(directory), Bound::Unbounded))
            .take_while(move |(path, _)| path.starts_with(directory))
            .filter(move |(path, _)| path.parent() == Some(directory))
            .filter_map(|(path, change)| Some((path.file_name()?, change)))
    }

    pub(crate) fn upper(&self, layout: &Layout, path: &Path) -> PathBuf {
        layout.upper(&self.folder.path, path).expect("a layer holds only writable paths")
    }
}

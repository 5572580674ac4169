//! What a finished speculation wrote, read from its overlays' upper directories.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::ops::{Bound, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::mpsc::Sender;

use rustc_hash::FxHashMap;
use rustix::fs::FileType;

use crate::base::Base;
use crate::clock::{self, Stamp};
use crate::commit::git_index;
use crate::dependency::{Dependency, Writes};
use crate::files::{self, Stat};
use crate::speculation::Speculation;
use crate::trace::Trace;
use crate::{Miss, Reason};

pub(crate) struct Layer {
    pub(crate) id: u64,
    pub(crate) folder: std::sync::Arc<Folder>,
    /// By the path that commands see. A directory comes before the paths in it.
    pub(crate) changes: BTreeMap<PathBuf, Change>,
    /// The volumes in which it wrote anything.
    pub(crate) volumes: Vec<usize>,
    started: Stamp,
    ended: Stamp,
    /// From the oldest to the newest mtime that it gave a file, if it gave any.
    pub(crate) stamps: Option<RangeInclusive<Stamp>>,
    /// Set by the commit: each changed path as it then stood in the real directory.
    pub(crate) placed: OnceLock<FxHashMap<PathBuf, Stat>>,
}

pub(crate) enum Change {
    Removed,
    /// A regular file or a symlink.
    File(Stat),
    Directory(Directory),
}

/// Most are in a layer only because something beneath them is.
pub(crate) struct Directory {
    pub(crate) stat: Stat,
    /// It hides the directory of the same name below.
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

    /// The mtime that a commit carries over, if any.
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

/// A layer's files. They are deleted in the background when the last owner lets go.
pub(crate) struct Folder {
    path: PathBuf,
    janitor: Sender<PathBuf>,
}

impl Folder {
    pub(crate) fn new(path: PathBuf, janitor: Sender<PathBuf>) -> Self {
        Self { path, janitor }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = self.janitor.send(std::mem::take(&mut self.path));
    }
}

type ByPath<'a> = FxHashMap<&'a Path, &'a Dependency>;

impl Layer {
    pub(crate) fn read(
        speculation: &Speculation,
        trace: &Trace,
        started: Stamp,
    ) -> Result<Self, Miss> {
        let (base, id, folder) = (&*speculation.base, speculation.id, speculation.folder.clone());
        let (ended, (changes, volumes, stamps, placed)) = (clock::now(), Default::default());
        let mut layer = Self { id, folder, changes, volumes, started, ended, stamps, placed };
        if !trace.dependencies.iter().any(|it| it.writes.any()) && layer.is_blank(base)? {
            return Ok(layer);
        }
        let by_path: ByPath<'_> =
            trace.dependencies.iter().map(|it| (it.path.as_path(), it)).collect();
        for mount in base.layout.writable() {
            layer.collect(base, &mount.at, &by_path, false)?;
        }
        git_index::check_git_indexes(&layer, base)?;
        for dependency in trace.dependencies.iter().filter(|it| it.writes.any()) {
            layer.forget_if_unchanged(base, dependency)?;
        }
        let written = layer.changes.iter().filter(|(_, change)| change.is_write());
        layer.volumes =
            written.filter_map(|(path, _)| Some(base.layout.mount_of(path)?.writable?.0)).collect();
        layer.volumes.dedup();
        // A child mounts only the volumes that were written, so only those may count.
        let volume =
            |path: &Path| base.layout.mount_of(path).and_then(|it| it.writable).map(|it| it.0);
        layer.changes.retain(|path, _| volume(path).is_some_and(|it| layer.volumes.contains(&it)));
        let own = || layer.stamped().map(|(_, stat)| stat.modified).filter(|&it| layer.made(it));
        layer.stamps = match trace.known_stamps.chosen {
            // The chosen time may be any reading of the clock during the run.
            Some(_) if !layer.changes.is_empty() => Some(trace.coarse_start..=ended),
            _ => own().min().zip(own().max()).map(|(oldest, newest)| oldest..=newest),
        };
        Ok(layer)
    }

    /// The paths whose mtimes a commit carries over.
    pub(crate) fn stamped(&self) -> impl Iterator<Item = (&Path, &Stat)> {
        let stamped = self.changes.iter().filter(|(_, change)| change.stamp().is_some());
        stamped.filter_map(|(path, change)| Some((path.as_path(), change.stat()?)))
    }

    /// What an mtime becomes when a commit moves the layer's own by `shift`.
    pub(crate) fn shifted(&self, stamp: Stamp, shift: Stamp) -> Stamp {
        if self.made(stamp) { stamp + shift } else { stamp }
    }

    /// Whether the speculation's own writes made this stamp, as opposed to its being set on purpose
    /// or carried over from the base.
    fn made(&self, stamp: Stamp) -> bool {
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

    pub(crate) fn upper(&self, base: &Base, path: &Path) -> PathBuf {
        base.layout.upper(self.folder.path(), path).expect("a layer holds only writable paths")
    }

    fn is_blank(&self, base: &Base) -> io::Result<bool> {
        let is_empty = |volume| {
            Ok(files::entries(&self.folder.path().join(format!("{volume}/upper")))?.is_empty())
        };
        (0..base.layout.volumes.len())
            .try_fold(true, |blank, volume| io::Result::map(is_empty(volume), |it| blank && it))
    }

    fn collect(
        &mut self,
        base: &Base,
        path: &Path,
        by_path: &ByPath<'_>,
        in_new: bool,
    ) -> Result<(), Miss> {
        let upper = self.upper(base, path);
        let Some(stat) = Stat::of(&upper)? else { return Ok(()) };
        let dependency = by_path.get(path);
        let writes = dependency.map_or(Writes::default(), |it| it.writes);
        let change = match stat.kind() {
            FileType::Directory => {
                let is_mark =
                    |name: &[u8]| files::is_overlay_xattr(name) && name.ends_with(b".opaque");
                let is_opaque = files::all_xattrs(&upper)?
                    .iter()
                    .any(|(name, value)| is_mark(name) && value == b"y");
                let is_new = in_new || is_opaque || !dependency.is_some_and(|it| it.found.is_dir());
                let sets_attributes = is_new || writes.attributes;
                let sets_modified =
                    is_new || writes.times || (writes.entries && self.made(stat.modified));
                Change::Directory(Directory {
                    stat,
                    is_opaque,
                    is_new,
                    sets_attributes,
                    sets_modified,
                })
            }
            FileType::RegularFile | FileType::Symlink => Change::File(stat),
            // Making devices is barred, so this is a whiteout.
            FileType::CharacterDevice => Change::Removed,
            _ => return Err(Miss::at(Reason::SpecialFile, path)),
        };
        // The tracer must have seen every write. What is in a new directory may have moved with it.
        let new_directory = match &change {
            Change::Directory(directory) => Some(directory.is_new),
            _ => None,
        };
        if !in_new && new_directory != Some(false) && !writes.any() {
            return Err(Miss::at(Reason::IncompleteRecord, path));
        }
        self.changes.insert(path.to_owned(), change);
        if let Some(is_new) = new_directory {
            for name in files::entries(&upper)?.keys() {
                self.collect(base, &path.join(name), by_path, is_new)?;
            }
        }
        Ok(())
    }

    /// Opening a file for writing copies it up, even if nothing is then written.
    fn forget_if_unchanged(&mut self, base: &Base, dependency: &Dependency) -> io::Result<()> {
        let Dependency { path, found, writes, .. } = dependency;
        let (Some(Change::File(new)), Some(old)) = (self.changes.get(path), found.stat) else {
            return Ok(());
        };
        let only_opened =
            dependency.content && !(writes.named || writes.attributes || writes.times);
        if !only_opened
            || (new.shape, new.size, new.modified) != (old.shape, old.size, old.modified)
        {
            return Ok(());
        }
        let upper = self.upper(base, path);
        // A write through a mapping may not have moved the mtime.
        if files::digest(&upper, new.kind()).ok()
            == files::digest(&base.source(path, found), old.kind()).ok()
        {
            let directory = upper.parent().expect("a file is in a directory");
            let modified = Stat::from(&directory.metadata()?).modified;
            fs::remove_file(&upper)?;
            files::set_modified(directory, modified)?;
            self.changes.remove(path);
        }
        Ok(())
    }
}

//! Reads what a finished speculation wrote from the upper directories of its overlays.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::Path;

use rustc_hash::FxHashMap;
use rustix::fs::FileType;

use super::{Speculation, git_index};
use crate::linux::base::Base;
use crate::linux::clock::{self, Stamp};
use crate::linux::dependency::{Dependency, Writes};
use crate::linux::files::{self, Stat};
use crate::linux::layer::{Change, Directory, Layer};
use crate::linux::mapped_writes;
use crate::linux::trace::Trace;
use crate::miss::miss_if;
use crate::{Miss, Reason};

type ByPath<'a> = FxHashMap<&'a Path, &'a Dependency>;

impl Layer {
    pub(super) fn read(
        speculation: &Speculation,
        trace: &Trace,
        started: Stamp,
    ) -> Result<Self, Miss> {
        let (base, id, folder) = (&*speculation.base, speculation.id, speculation.folder.clone());
        let (ended, (changes, volumes, stamps, placed)) = (clock::now(), Default::default());
        let mut layer = Self { id, folder, changes, volumes, started, ended, stamps, placed };
        if !trace.dependencies.iter().any(|dependency| dependency.writes.any())
            && layer.is_blank(base)?
        {
            return Ok(layer);
        }
        let by_path: ByPath<'_> = trace
            .dependencies
            .iter()
            .map(|dependency| (dependency.path.as_path(), dependency))
            .collect();
        for mount in base.layout.writable() {
            layer.collect(base, &mount.at, &by_path, false)?;
        }
        git_index::check_git_indexes(&layer, base, trace)?;
        layer.check_renamed_directories(base, trace)?;
        for dependency in trace.dependencies.iter().filter(|dependency| dependency.writes.any()) {
            layer.settle_opened_file(base, dependency)?;
            if !base.layout.public_folders.contains(&dependency.path) {
                layer.check_directory_stamp(dependency, &by_path)?;
            }
        }
        let written = layer.changes.iter().filter(|(_, change)| change.is_write());
        layer.volumes = written.filter_map(|(path, _)| base.layout.volume_of(path)).collect();
        layer.volumes.dedup();
        // A child mounts only the volumes that were written, so changes in other volumes must be
        // dropped.
        let is_written = |volume| layer.volumes.contains(&volume);
        layer.changes.retain(|path, _| base.layout.volume_of(path).is_some_and(is_written));
        let own =
            || layer.stamped().map(|(_, stat)| stat.modified).filter(|&stamp| layer.made(stamp));
        layer.stamps = match trace.known_stamps.chosen {
            // The chosen time may be any reading of the clock during the run.
            Some(_) if !layer.changes.is_empty() => Some(trace.coarse_start..=ended),
            _ => own().min().zip(own().max()).map(|(oldest, newest)| oldest..=newest),
        };
        Ok(layer)
    }

    fn is_blank(&self, base: &Base) -> io::Result<bool> {
        let mut is_blank = true;
        for volume in 0..base.layout.volumes.len() {
            is_blank &=
                files::entries(&self.folder.path.join(format!("{volume}/upper")))?.is_empty();
        }
        Ok(is_blank)
    }

    fn collect(
        &mut self,
        base: &Base,
        path: &Path,
        by_path: &ByPath<'_>,
        in_new: bool,
    ) -> Result<(), Miss> {
        let upper = self.upper(&base.layout, path);
        let Some(stat) = Stat::of(&upper)? else { return Ok(()) };
        let dependency = by_path.get(path);
        let writes = dependency.map_or(Writes::default(), |dependency| dependency.writes);
        let change = match stat.kind() {
            FileType::Directory => {
                let is_mark =
                    |name: &[u8]| files::is_overlay_xattr(name) && name.ends_with(b".opaque");
                let xattrs = files::all_xattrs(&upper)?;
                let is_opaque = xattrs.iter().any(|(name, value)| is_mark(name) && value == b"y");
                let is_new = in_new
                    || is_opaque
                    || !dependency.is_some_and(|dependency| dependency.found.is_dir());
                let sets_attributes = is_new || writes.attributes;
                let sets_modified =
                    is_new || writes.times || (writes.entries && self.made(stat.modified));
                let directory =
                    Directory { stat, is_opaque, is_new, sets_attributes, sets_modified };
                Change::Directory(directory)
            }
            FileType::RegularFile | FileType::Symlink => Change::File(stat),
            // Making devices is barred, so this is a whiteout.
            FileType::CharacterDevice => Change::Removed,
            _ => return Err(Miss::at(Reason::SpecialFile, path)),
        };
        // The tracer must have seen every write, except that the contents of a new directory may
        // have been moved there with it.
        let new_directory = match &change {
            Change::Directory(directory) => Some(directory.is_new),
            _ => None,
        };
        let is_unseen = !in_new && new_directory != Some(false) && !writes.any();
        miss_if(is_unseen, Reason::IncompleteRecord, path.display())?;
        self.changes.insert(path.to_owned(), change);
        if let Some(is_new) = new_directory {
            for name in files::entries(&upper)?.keys() {
                self.collect(base, &path.join(name), by_path, is_new)?;
            }
        }
        Ok(())
    }

    /// Fails if a commit would put a copy in the place of a renamed directory that other programs
    /// can use. One that works in the directory would be left behind in a removed one.
    fn check_renamed_directories(&self, base: &Base, trace: &Trace) -> Result<(), Miss> {
        for (path, change) in &self.changes {
            if let Change::Directory(directory) = change
                && let Some(original) = trace.copied_directories.get(&directory.stat.inode)
                && base.layout.mount_of(path).is_some_and(|at| base.layout.outlives_sandbox(at))
            {
                return Err(Miss::at(Reason::DirectoryRename, original));
            }
        }
        Ok(())
    }

    /// Fails if a directory's mtime may not be the command's own although it lies within the run.
    ///
    /// The overlay's copy of a directory starts with the real one's mtime, which another step may
    /// have set since the fork. If the command's attempts to change the entries all failed, that
    /// mtime is still there, and a commit must neither set nor move it.
    fn check_directory_stamp(
        &self,
        dependency: &Dependency,
        by_path: &ByPath<'_>,
    ) -> Result<(), Miss> {
        let Dependency { path, real, found, writes, .. } = dependency;
        let (Some(Change::Directory(directory)), Some(seen)) = (self.changes.get(path), found.stat)
        else {
            return Ok(());
        };
        let came_or_went = |(name, change): (&OsStr, &Change)| {
            let child = by_path.get(&*path.join(name));
            child.is_some_and(|child| child.found.stat.is_some() != change.stat().is_some())
        };
        if directory.is_new
            || !directory.sets_modified
            || writes.times
            || self.children(path).any(came_or_went)
        {
            return Ok(());
        }
        // No mtime that a write gave the real directory is later than its ctime.
        let stamp = directory.stat.modified;
        let may_be_inherited = stamp == seen.modified
            || (found.layer.is_none() && Stat::of(real)?.is_none_or(|now| now.changed >= stamp));
        miss_if(may_be_inherited, Reason::ChangedDuringRun, path.display())
    }

    /// Drops a file from the layer if it is unchanged. Opening a file for writing copies it up,
    /// even if nothing is then written. If only the bytes have changed, this corrects the mtime.
    fn settle_opened_file(&mut self, base: &Base, dependency: &Dependency) -> io::Result<()> {
        let Dependency { path, found, writes, .. } = dependency;
        let (Some(Change::File(new)), Some(old)) = (self.changes.get(path), found.stat) else {
            return Ok(());
        };
        let only_opened =
            dependency.content && !(writes.named || writes.attributes || writes.times);
        let looks_same = (new.shape, new.size, new.modified) == (old.shape, old.size, old.modified);
        if !(only_opened && looks_same) {
            return Ok(());
        }
        let upper = self.upper(&base.layout, path);
        // A write through a mapping may not have moved the mtime.
        let new_digest = files::digest(&upper, new.kind()).ok();
        if new_digest == files::digest(&base.source(path, found), old.kind()).ok() {
            let directory = upper.parent().expect("a file is in a directory");
            let modified = Stat::from(&directory.metadata()?).modified;
            fs::remove_file(&upper)?;
            files::set_modified(directory, modified)?;
            self.changes.remove(path);
        } else if !mapped_writes::is_on_tmpfs(&base.layout, path) {
            // The layer lies on a tmpfs, and a real command's write would have moved the mtime.
            files::set_modified(&upper, self.ended)?;
            self.changes.insert(path.clone(), Change::File(Stat::from(&upper.symlink_metadata()?)));
        }
        Ok(())
    }
}

//! Stages a speculation's files beside their destination, and lists the steps that move them in.
//!
//! Staging takes all the disk space that the files need. It changes nothing that a command can see,
//! except the link count of a real file that gets a new name.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::folders::Folders;
use super::steps::{Action, Step, Steps};
use super::targets::Targets;
use crate::linux::clock::Stamp;
use crate::linux::files::{self, Stat};
use crate::linux::layer::{Change, Directory};
use crate::linux::limits;
use crate::linux::record::Record;
use crate::linux::storage::Blocks;
use crate::{Miss, Reason};

pub(super) struct Staging<'a> {
    pub(super) record: &'a Record,
    pub(super) targets: &'a Targets,
    /// How far the speculation's own mtimes move.
    pub(super) shift: Stamp,
    /// A running speculation has the layer mounted, so its files are copied and not moved.
    pub(super) keeps_layer: bool,
}

impl Staging<'_> {
    pub(super) fn stage(&self, folders: &mut Folders<'_>) -> Result<Steps, Miss> {
        let (base, layer) = (&self.record.base, &self.record.layer);
        let mut steps = Steps { irreversible: self.targets.removals.clone(), ..Steps::default() };
        let (mut finishing, mut new_directories, mut roots) = (Vec::new(), Vec::new(), Vec::new());
        let mut first_names: FxHashMap<u64, PathBuf> = FxHashMap::default();
        let mut mount_folders = FxHashMap::default();
        for (number, (path, change)) in layer.changes.iter().enumerate() {
            let (real, upper) = (base.layout.real(path), layer.upper(&base.layout, path));
            let expected = self.targets.existing.get(path).copied();
            match (change, expected) {
                (Change::Removed, _) => continue,
                (Change::Directory(directory), Some(old)) => {
                    if directory.sets_attributes {
                        steps.reversible.push(attributes_step(&real, &upper, directory, old)?);
                    }
                    finishing.extend(self.mtime_step(path, change, old));
                    continue;
                }
                _ => {}
            }
            // A new directory is filled here, and then moved in whole.
            let within = |(root, staged): &(&PathBuf, PathBuf)| {
                Some(staged.join(path.strip_prefix(root).ok()?))
            };
            let staged = match roots.last().and_then(within) {
                Some(staged) => staged,
                None => {
                    let mount = base.layout.mount_of(path).expect("a changed path is mounted");
                    if !mount_folders.contains_key(&mount.at) {
                        let folder = folders.for_mount(mount).map_err(Miss::of_commit)?;
                        mount_folders.insert(&mount.at, folder);
                    }
                    let root = mount_folders[&mount.at].join(number.to_string());
                    roots.push((path, root.clone()));
                    root
                }
            };
            if let Some(source) = self.record.trace.linked_source(change) {
                fs::hard_link(base.layout.real(source), &staged).map_err(Miss::of_commit)?;
                continue;
            }
            match change {
                Change::File(stat) => match first_names.get(&stat.inode) {
                    Some(first) => self.link(first, &upper, &staged).map_err(Miss::of_commit)?,
                    None => {
                        self.transfer(path, &upper, &staged, stat)?;
                        first_names.insert(stat.inode, staged);
                    }
                },
                Change::Directory(directory) => {
                    fs::create_dir(&staged).map_err(Miss::of_commit)?;
                    new_directories.push((upper, staged, directory.stat));
                }
                Change::Removed => unreachable!("a removal stages nothing"),
            }
        }
        for (upper, staged, stat) in new_directories.iter().rev() {
            files::set_attributes(staged, stat.shape, &files::xattrs(upper)?)
                .map_err(Miss::of_commit)?;
            files::set_modified(staged, layer.shifted(stat.modified, self.shift))?;
        }
        for (path, staged) in roots {
            let (real, expected) =
                (base.layout.real(path), self.targets.existing.get(path).copied());
            let status = Stat::from(&staged.symlink_metadata()?);
            let is_free = expected.is_none() && !self.targets.cleared.contains(path);
            let action = Action::Put { staged: staged.into(), status, expected };
            let phase = if is_free { &mut steps.reversible } else { &mut steps.irreversible };
            phase.push(Step { path: real.into(), action });
        }
        steps.irreversible.extend(finishing);
        self.check_room_for_discarded()?;
        Ok(steps)
    }

    /// Returns the step that sets an existing directory's mtime. Renaming a file into a directory
    /// moves that mtime, where writing to the file would not.
    fn mtime_step(&self, path: &Path, change: &Change, old: Stat) -> Option<Step> {
        let (base, layer) = (&self.record.base, &self.record.layer);
        let is_renamed_into = || {
            let mut children = layer.children(path);
            children.any(|(name, child)| {
                !matches!(child, Change::Directory(_))
                    || !self.targets.existing.contains_key(&path.join(name))
            })
        };
        let new = match change.stamp() {
            // Another program may have written there later.
            Some(stamp) if base.layout.public_folders.contains(path) => {
                layer.shifted(stamp, self.shift).max(old.modified)
            }
            Some(stamp) => layer.shifted(stamp, self.shift),
            None => is_renamed_into().then_some(old.modified)?,
        };
        let action = Action::SetModified { old: old.modified, new };
        Some(Step { path: base.layout.real(path).into(), action })
    }

    fn transfer(&self, path: &Path, upper: &Path, staged: &Path, stat: &Stat) -> Result<(), Miss> {
        let moved = match self.keeps_layer {
            true => Err(ErrorKind::CrossesDevices.into()),
            false => files::set_xattrs(upper, &files::xattrs(upper)?)
                .and_then(|()| fs::rename(upper, staged)),
        };
        match moved {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                if stat.kind().is_file() && Blocks::of(upper)? == Blocks::Irregular {
                    return Err(Miss::at(Reason::FileBlocks, path));
                }
                files::copy_file(upper, staged)
            }
            moved => moved,
        }
        .map_err(Miss::of_commit)?;
        match self.record.layer.shifted(stat.modified, self.shift) {
            moved if moved != stat.modified => Ok(files::set_modified(staged, moved)?),
            _ => Ok(()),
        }
    }

    fn link(&self, first: &Path, upper: &Path, staged: &Path) -> io::Result<()> {
        if !self.keeps_layer {
            fs::remove_file(upper)?;
        }
        fs::hard_link(first, staged)
    }

    /// A real command would also have needed room for the files that it wrote and then removed.
    fn check_room_for_discarded(&self) -> Result<(), Miss> {
        let layout = &self.record.base.layout;
        layout.writable().try_for_each(|mount| match self.record.trace.discarded.get(&mount.at) {
            Some(&bytes) => limits::check_room(&mount.real, bytes, Reason::DiskFull),
            None => Ok(()),
        })
    }
}

fn attributes_step(real: &Path, upper: &Path, new: &Directory, old: Stat) -> io::Result<Step> {
    let (old, new) = ((old.shape, files::xattrs(real)?), (new.stat.shape, files::xattrs(upper)?));
    Ok(Step { path: real.into(), action: Action::SetAttributes { old, new } })
}

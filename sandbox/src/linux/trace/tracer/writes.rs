//! Handles requests that write. Each depends on what it keeps of the base, and is rejected where an
//! overlay would behave unlike a plain directory.

use std::os::unix::fs::MetadataExt;

use rustix::fs::FileType;

use super::Tracer;
use crate::linux::contain::processes;
use crate::linux::dependency::Dependency;
use crate::linux::files::Stat;
use crate::linux::storage::{self, Blocks};
use crate::linux::trace::listener::Trap;
use crate::linux::trace::paths::Id;
use crate::linux::trace::syscalls::{Edit, Name};
use crate::linux::{files, limits};
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason};

/// The command is held up while a file with holes is copied.
const LARGEST_SPARSE_FILE: u64 = 64 << 20;

impl Tracer<'_> {
    pub(super) fn open_for_writing(&mut self, id: Id, truncates: bool) -> Result<(), Miss> {
        // A mapping of the base's file would not see writes to its copy.
        let (dependency, layout) = (&self.paths[id].dependency, &self.base.layout);
        if dependency.content && !dependency.writes.opened && !dependency.writes.named {
            let file = layout.seen(&dependency.path);
            let is_held = processes(&layout.root)?.iter().any(|process| process.holds(&file));
            miss_if(is_held, Reason::OpenFile, dependency.path.display())?;
        }
        self.begin_write(id)?;
        self.check_not_shared(id)?;
        // Once it is open, a file can be cut short by a call that is not traced.
        self.discard_own_version(id);
        if truncates {
            self.observe(id, Aspect::Attributes)?;
        } else {
            self.copy_up(id)?;
        }
        self.paths[id].dependency.writes.opened = true;
        Ok(())
    }

    pub(super) fn make(&mut self, trap: &Trap, name: Name) -> Result<(), Miss> {
        match self.find_to_write(trap, name)? {
            Some(id) if self.paths.kind_now(id)?.is_none() => self.create(id),
            _ => Ok(()),
        }
    }

    pub(super) fn create(&mut self, id: Id) -> Result<(), Miss> {
        self.make_unnamed(self.paths[id].parent)?;
        self.mark_named(id);
        Ok(())
    }

    /// Records the creation of a file in a directory, whose default ACL the file inherits.
    pub(super) fn make_unnamed(&mut self, directory: Id) -> Result<(), Miss> {
        self.begin_write(directory)?;
        self.observe(directory, Aspect::Attributes)
    }

    pub(super) fn remove(&mut self, trap: &Trap, name: Name) -> Result<(), Miss> {
        match self.find_to_write(trap, name)? {
            Some(id) if self.paths.kind_now(id)?.is_some() => {
                self.discard_own_version(id);
                self.replace(id)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn rename(
        &mut self,
        trap: &Trap,
        from: Name,
        to: Name,
        exchange: bool,
    ) -> Result<(), Miss> {
        let (from, to) = (self.find_to_write(trap, from)?, self.find_to_write(trap, to)?);
        let (Some(from), Some(to)) = (from, to) else { return Ok(()) };
        if self.paths.kind_now(from)?.is_none() {
            return Ok(());
        }
        self.move_as_on_host(from, to)?;
        for moved in [from, to].into_iter().take(1 + usize::from(exchange)) {
            match self.paths.kind_now(moved)? {
                Some(FileType::Directory) if self.paths[moved].dependency.found.is_dir() => {
                    if !exchange {
                        self.check_target_is_empty(to)?;
                    }
                    self.copy_directory_up(moved)?
                }
                Some(FileType::Directory) | None => {}
                Some(_) => self.move_file(moved)?,
            }
        }
        self.check_not_same_file(from, to)?;
        self.discard_own_version(to);
        self.replace(from)?;
        self.replace(to)
    }

    pub(super) fn link(&mut self, trap: &Trap, from: Name, to: Name) -> Result<(), Miss> {
        if let Some(from) = self.find_to_write(trap, from)?
            && self.paths.kind_now(from)?.is_some_and(|kind| kind != FileType::Directory)
        {
            self.find_to_write(trap, to)?.map_or(Ok(()), |to| self.move_as_on_host(from, to))?;
            self.move_file(from)?;
            self.paths[from].dependency.writes.attributes = true;
        }
        self.make(trap, to)
    }

    pub(super) fn modify(&mut self, trap: &Trap, name: Name, edit: Edit) -> Result<(), Miss> {
        let Some(id) = self.find_to_write(trap, name)? else { return Ok(()) };
        let Some(kind) = self.paths.kind_now(id)? else { return Ok(()) };
        if let Edit::Xattr(name) = edit
            && let Some(name) = trap.read_string(name)?
        {
            miss_if(
                files::is_overlay_xattr(&name),
                Reason::OverlayAttribute,
                self.path(id).display(),
            )?;
            self.set_xattr_as_on_host(&name)?;
        }
        if matches!(edit, Edit::Size) {
            return self.open_for_writing(id, false);
        }
        self.change_as_on_host(id)?;
        self.begin_write(id)?;
        self.check_not_shared(id)?;
        let sets_times = matches!(edit, Edit::Times(_));
        if let Edit::Times(times) = edit {
            self.set_times(trap, id, times)?;
        }
        // A file is copied up whole. For a directory, the write keeps only its attributes, or the
        // timestamp that the call leaves out.
        match kind == FileType::Directory && !sets_times {
            true => self.observe(id, Aspect::Attributes)?,
            false => self.copy_up(id)?,
        }
        let writes = &mut self.paths[id].dependency.writes;
        *if sets_times { &mut writes.times } else { &mut writes.attributes } = true;
        Ok(())
    }

    /// Records that a file is about to get another name, for which the overlay copies it.
    pub(super) fn move_file(&mut self, id: Id) -> Result<(), Miss> {
        self.begin_write(id)?;
        self.copy_up(id)?;
        self.note_link(id)
    }

    /// Records that whatever is at the path is about to be removed or replaced.
    pub(super) fn replace(&mut self, id: Id) -> Result<(), Miss> {
        self.change_as_on_host(id)?;
        self.begin_write(id)?;
        self.note_unlink(id)?;
        self.observe(id, Aspect::Attributes)?;
        self.observe(id, Aspect::Entries)?;
        self.has_removed_what_it_read |= self.paths[id].dependency.content;
        self.mark_named(id);
        Ok(())
    }

    fn mark_named(&mut self, id: Id) {
        self.paths[id].dependency.writes.named = true;
        let parent = self.paths[id].parent;
        self.paths[parent].dependency.writes.entries = true;
    }

    /// Records that the overlay is about to copy a file's bytes. Its copy would drop reserved blocks,
    /// so such a file is rejected. It would also fill holes, so those are made again.
    fn copy_up(&mut self, id: Id) -> Result<(), Miss> {
        self.observe(id, Aspect::Content)?;
        let Dependency { path, found, .. } = &self.paths[id].dependency;
        let is_original = |stat: &Stat| stat.kind().is_file() && self.own_version(id).is_none();
        let Some(stat) = found.stat.filter(is_original) else { return Ok(()) };
        let source = self.base.source(path, found);
        // A real command would fill the holes too if it had to copy the file into the home folder's
        // overlay.
        let keeps_holes = || found.layer.is_some() || self.base.layout.stored(path).is_some();
        match Blocks::of(&source) {
            Ok(Blocks::Dense) | Err(_) => Ok(()),
            Ok(Blocks::Sparse)
                if stat.links == 1 && stat.size <= LARGEST_SPARSE_FILE && keeps_holes() =>
            {
                Ok(storage::copy_holes(&source, &self.seen(id))?)
            }
            Ok(_) => Err(Miss::at(Reason::FileBlocks, path)),
        }
    }

    fn discard_own_version(&mut self, id: Id) {
        if let Some(metadata) = self.own_version(id) {
            self.note_discarded(id, metadata.blocks() * 512);
        }
    }

    pub(super) fn note_discarded(&mut self, id: Id, bytes: u64) {
        if let Some(mount) = self.base.layout.mount_of(self.path(id)) {
            *self.trace.discarded.entry(mount.at.clone()).or_default() += bytes;
        }
    }

    pub(super) fn begin_write(&mut self, id: Id) -> Result<(), Miss> {
        // Programs swallow EROFS, so the output would not show that a write was lost.
        miss_if(!self.paths[id].is_writable, Reason::WriteOutside, self.path(id).display())?;
        if let Some(stat) = self.paths[id].dependency.found.stat.filter(|stat| !stat.is_dir()) {
            let is_special = !matches!(stat.kind(), FileType::RegularFile | FileType::Symlink);
            miss_if(is_special, Reason::SpecialFile, self.path(id).display())?;
        }
        // A copy has no inode flags, and a new file would not inherit its directory's.
        let Dependency { path, found, writes, .. } = &self.paths[id].dependency;
        if let Some(stat) = found.stat.filter(|_| !writes.any())
            && storage::has_flags(&self.base.source(path, found), stat.kind())
        {
            return Err(Miss::at(Reason::InodeFlags, path));
        }
        let ancestors: Vec<Id> =
            self.paths.ancestors(id).take_while(|&id| self.paths[id].is_writable).collect();
        for id in ancestors {
            // Copy-up fails for an owner that the user namespace does not map. An overlay's root
            // needs no copy-up.
            let is_mapped = self.paths[id].dependency.found.stat.is_none_or(|stat| {
                stat.shape.is_ours()
                    || (self.base.layout.is_public_folder(stat.shape) && self.is_mount_point(id))
            });
            let is_foreign = !self.base.layout.privileged && !is_mapped;
            miss_if(is_foreign, Reason::ForeignOwner, self.path(id).display())?;
            self.paths[id].is_copied_up = true;
        }
        self.has_merged_directory_open |= self.has_opened_directory;
        self.begin_stamps(id)?;
        limits::check_room(self.folder, 0, Reason::ScratchFull)
    }
}

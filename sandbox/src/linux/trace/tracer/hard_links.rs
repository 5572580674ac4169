//! Lets a command add and remove names of a file that has several, but not change that file.

use rustc_hash::FxHashMap;
use rustix::fs::FileType;

use super::Tracer;
use crate::linux::trace::paths::Id;
use crate::miss::miss_if;
use crate::{Miss, Reason};

impl Tracer<'_> {
    /// Fails if a change to the file at this path would not reach its other names.
    pub(super) fn check_not_shared(&self, id: Id) -> Result<(), Miss> {
        miss_if(self.is_shared(id), Reason::HardLink, self.path(id).display())
    }

    /// Fails if both paths name one file. A rename then does nothing, except in an overlay.
    pub(super) fn check_not_same_file(&self, from: Id, to: Id) -> Result<(), Miss> {
        let original = |id| self.shared_files.original_at(&self.seen(id));
        let is_same = original(from).is_some_and(|inode| Some(inode) == original(to));
        miss_if(is_same, Reason::HardLink, self.path(to).display())
    }

    /// Notes that a name is about to be removed or replaced.
    pub(super) fn note_unlink(&mut self, id: Id) -> Result<(), Miss> {
        if self.is_shared_original(id) && self.paths.kind_now(id)?.is_some() {
            self.check_can_be_tracked(id)?;
            self.shared_files.touch(&self.seen(id))?;
        }
        Ok(())
    }

    /// Notes that a file is about to get another name, by a link or a rename.
    pub(super) fn note_link(&mut self, id: Id) -> Result<(), Miss> {
        if self.is_shared_original(id) {
            self.check_can_be_tracked(id)?;
            let path = self.path(id).to_owned();
            let upper = self.base.layout.upper(self.folder, &path).expect("the path is writable");
            self.shared_files.copy(&path, &self.seen(id), &upper)?;
        }
        Ok(())
    }

    /// Fails if the command has looked at a file through one mount and changed its names through
    /// another. Each overlay shows a device of its own, so that look was not corrected.
    pub(super) fn check_links_across_mounts(&self) -> Result<(), Miss> {
        let linked =
            self.paths.ids().map(|id| &self.paths[id].dependency).filter_map(|dependency| {
                let stat = dependency.found.stat.filter(|stat| !stat.is_dir() && stat.links > 1)?;
                Some((dependency, stat.inode, self.base.layout.volume_of(&dependency.path)))
            });
        let mut relinked = FxHashMap::<u64, Vec<_>>::default();
        for (_, inode, volume) in linked.clone().filter(|(dependency, ..)| dependency.writes.any())
        {
            relinked.entry(inode).or_default().push(volume);
        }
        for (dependency, inode, volume) in linked.filter(|(dependency, ..)| dependency.saw_stamp())
        {
            let is_elsewhere =
                relinked.get(&inode).into_iter().flatten().any(|other| *other != volume);
            miss_if(is_elsewhere, Reason::HardLink, dependency.path.display())?;
        }
        Ok(())
    }

    pub(super) fn is_shared(&self, id: Id) -> bool {
        self.is_shared_original(id) || self.shared_files.original_at(&self.seen(id)).is_some()
    }

    /// Whether the path still leads to a file of the base that has several names.
    fn is_shared_original(&self, id: Id) -> bool {
        let stat = self.paths[id].dependency.found.stat;
        stat.is_some_and(|stat| !stat.is_dir() && stat.links > 1) && self.own_version(id).is_none()
    }

    /// Where real commands see an overlay too, as in a replay's home folder, their link counts are
    /// not those of a plain directory.
    fn check_can_be_tracked(&self, id: Id) -> Result<(), Miss> {
        let (layout, dependency) = (&self.base.layout, &self.paths[id].dependency);
        let can_be = dependency.found.stat.is_some_and(|stat| stat.kind() == FileType::RegularFile)
            && layout.mount_of(&dependency.path).and_then(|at| layout.overlay_parts(at)).is_none();
        miss_if(!can_be, Reason::HardLink, dependency.path.display())
    }
}

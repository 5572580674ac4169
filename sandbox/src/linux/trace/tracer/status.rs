//! Handles requests for the status of a file or a filesystem.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, FileType};

use super::{Tracer, link_to};
use crate::linux::trace::emulate;
use crate::linux::trace::listener::{Answer, Trap};
use crate::linux::trace::paths::{Id, Resolved, check_unlinked};
use crate::linux::trace::syscalls::{Name, Request, StatBuffer};
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason};

impl Tracer<'_> {
    pub(super) fn stat(
        &mut self,
        trap: &Trap,
        name: Name,
        buffer: StatBuffer,
        allows_empty: bool,
    ) -> Result<Answer, Miss> {
        let path = Self::text(trap, name)?.filter(|path| allows_empty || !path.is_empty());
        let Some(path) = path else { return Ok(Answer::Continue) };
        // Opening the file has already recorded all that `fstat` can tell of the base's version.
        if path.is_empty() && name.fd != libc::AT_FDCWD {
            let link = link_to(trap, name);
            if self.has_removed_what_it_read {
                check_unlinked(&link)?;
            }
            if self.first_write.is_none() && !self.has_opened_directory {
                return Ok(Answer::Continue);
            }
            let is_merged = |file: std::fs::Metadata| file.is_dir() && file.nlink() == 1;
            if !(self.has_merged_directory_open && link.metadata().is_ok_and(is_merged)) {
                return self.stat_own(trap, buffer, &link, AtFlags::empty(), None);
            }
        }
        let Resolved::Path(id) = self.resolve(trap, name, &path)? else {
            return Ok(Answer::Continue);
        };
        self.stat_as_on_host(trap, id)?;
        let may_be_search = path == b"." && name.fd == libc::AT_FDCWD;
        if may_be_search {
            self.dot_stats.insert(trap.tid, id);
        } else {
            self.observe(id, Aspect::Metadata)?;
        }
        let is_own = self.paths[id].dependency.writes.any() || self.paths.may_be_replaced(id);
        let is_directory = self.paths.kind_now(id)? == Some(FileType::Directory);
        // The kernel refuses a trailing slash after anything but a directory.
        let is_well_formed = is_directory || !(path.ends_with(b"/") || path.ends_with(b"/."));
        let is_relinked = !self.shared_files.is_empty() && is_well_formed && self.is_shared(id);
        let is_answered = (is_own || is_relinked || (is_directory && self.paths[id].is_copied_up))
            && is_well_formed
            && self.is_searchable(if is_directory { id } else { self.paths[id].parent });
        miss_if(is_relinked && !is_answered, Reason::HardLink, self.path(id).display())?;
        let (seen, flags) = (self.seen(id), AtFlags::SYMLINK_NOFOLLOW);
        let real = self.paths[id].dependency.real.clone();
        Ok(match (is_answered, may_be_search) {
            (true, false) => self.stat_own(trap, buffer, &seen, flags, Some(&real))?,
            (false, false) => self.leave_stat(trap, id),
            (true, true) => {
                emulate::stat(trap, buffer, &seen, flags, Some(&real), &self.shared_files)?
                    .map_or(Answer::Continue, |shown| shown.answer)
            }
            (false, true) => Answer::Continue,
        })
    }

    /// Before each search of `PATH`, bash stats "." to compare inodes. That must not make every
    /// command depend on the mtime of its directory, as any other `stat` of a directory does.
    pub(super) fn classify_dot_stat(&mut self, trap: &Trap, next: &Request) -> Result<(), Miss> {
        let Some(directory) = self.dot_stats.remove(&trap.tid) else { return Ok(()) };
        if let Request::Stat { name, .. } = next
            && let Some(path) = Self::text(trap, *name)?
            && Path::new(OsStr::from_bytes(&path)).parent() == Some(self.first_on_path)
        {
            return Ok(());
        }
        self.observe_directory(directory)
    }

    /// Records a `stat(".")` that was not part of a search.
    pub(super) fn observe_directory(&mut self, directory: Id) -> Result<(), Miss> {
        self.note_unknown_stamp(directory);
        self.observe(directory, Aspect::Metadata)
    }

    /// Whether the command may enter a directory and its ancestors. The tracer may enter more
    /// directories than the command, and must not answer for those.
    fn is_searchable(&self, id: Id) -> bool {
        let lets_owner_in = |id: Id| {
            let dependency = &self.paths[id].dependency;
            let mode = match dependency.writes.attributes || self.paths.may_be_replaced(id) {
                true => {
                    self.base.layout.seen(&dependency.path).metadata().ok().map(|now| now.mode())
                }
                false => dependency.found.stat.map(|stat| stat.shape.mode),
            };
            mode.is_some_and(|mode| mode & libc::S_IXUSR != 0)
        };
        self.paths.ancestors(id).all(lets_owner_in)
    }

    pub(super) fn stat_filesystem(
        &mut self,
        trap: &Trap,
        name: Name,
        address: u64,
    ) -> Result<Answer, Miss> {
        match self.find(trap, name)? {
            Some(id) if self.paths[id].is_writable && self.paths.kind_now(id)?.is_some() => {
                let mount =
                    self.base.layout.mount_of(self.path(id)).expect("a writable path is mounted");
                Ok(emulate::stat_filesystem(trap, address, &mount.real)?)
            }
            // The host may be able to write where the sandbox cannot.
            Some(id) if self.base.layout.on_host && self.paths.kind_now(id)?.is_some() => {
                Ok(emulate::stat_filesystem(trap, address, self.path(id))?)
            }
            _ => Ok(Answer::Continue),
        }
    }
}

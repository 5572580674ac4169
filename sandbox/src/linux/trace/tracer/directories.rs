//! Lets a command rename a directory of the base, which overlayfs refuses to do.
//!
//! Just before the rename, the tracer replaces the directory with an equal one that lies wholly in
//! the speculation's own layer. The kernel then carries the rename out, with all its usual errors.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use rustix::fs::FileType;

use super::Tracer;
use crate::linux::contain::{Process, processes};
use crate::linux::files::{self, Stat};
use crate::linux::trace::paths::{Id, Resolved};
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason};

/// The command is held up while its directory is copied, so a larger one is left to a real command.
const MOST_PATHS: usize = 10_000;
const MOST_BYTES: u64 = 64 << 20;

/// The command's other threads get this many milliseconds to finish the calls that they are in.
const QUIET_TRIES: usize = 200;

const TEMPORARY_NAME: &str = ".runahead-rename";

#[derive(Default)]
struct Contents {
    directories: Vec<PathBuf>,
    paths: usize,
    bytes: u64,
}

impl Tracer<'_> {
    /// A rename onto a directory that holds anything fails. In an overlay on ext4, it would move
    /// the parent's mtime all the same.
    pub(super) fn check_target_is_empty(&self, to: Id) -> Result<(), Miss> {
        let is_full = self.paths.kind_now(to)? == Some(FileType::Directory)
            && fs::read_dir(self.seen(to))?.next().is_some();
        miss_if(is_full, Reason::DirectoryRename, self.path(to).display())
    }

    pub(super) fn copy_directory_up(&mut self, id: Id) -> Result<(), Miss> {
        let (parent, path) = (self.paths[id].parent, self.path(id).to_owned());
        let refuse_if = |condition, cause| {
            miss_if(condition, Reason::DirectoryRename, format_args!("{} {cause}", path.display()))
        };
        self.begin_write(parent)?;
        let (directory, seen_parent) = (self.seen(id), self.seen(parent));
        let processes = processes(&self.base.layout.root)?;
        let activity = wait_until_quiet(&processes);
        let is_in_use = processes.iter().any(|process| process.works_in(&directory));
        refuse_if(activity.is_none() || is_in_use, "may be in use")?;
        let mut contents = Contents::default();
        self.record_move(id, &mut contents)?;

        let modified = Stat::from(&seen_parent.metadata()?).modified;
        let temporary = seen_parent.join(TEMPORARY_NAME);
        move_tree(&directory, &temporary)?;
        fs::rename(temporary, directory)?;
        files::set_modified(&seen_parent, modified)?;
        // Listing a directory that is open already is not traced, and would show the temporary name.
        let is_listable = processes.iter().any(|process| process.holds(&seen_parent));
        refuse_if(is_listable && sleeping_threads(&processes) != activity, "may be in use")?;
        for path in contents.directories {
            let upper = self.base.layout.upper(self.folder, &path).expect("the path is writable");
            self.trace.copied_directories.insert(Stat::from(&upper.metadata()?).inode, path);
        }
        Ok(())
    }

    /// Records that a directory and all in it move, so that the command depends on all of that.
    fn record_move(&mut self, id: Id, contents: &mut Contents) -> Result<(), Miss> {
        let (seen, path) = (self.seen(id), self.path(id).to_owned());
        contents.paths += 1;
        contents.bytes += seen.symlink_metadata()?.len();
        let is_too_large = contents.paths > MOST_PATHS || contents.bytes > MOST_BYTES;
        miss_if(is_too_large || self.is_mount_point(id), Reason::DirectoryRename, path.display())?;
        if self.paths.kind_now(id)? != Some(FileType::Directory) {
            self.move_file(id)?;
            return self.replace(id);
        }
        self.observe(id, Aspect::Metadata)?;
        self.observe(id, Aspect::Entries)?;
        for name in files::entries(&seen)?.keys() {
            if let Resolved::Path(child) = self.paths.resolve(id, name.as_bytes(), false, 0)? {
                self.record_move(child, contents)?;
            }
        }
        contents.directories.push(path);
        self.replace(id)
    }
}

/// Waits until no thread can be in the middle of a call that the tracer has let through.
fn wait_until_quiet(processes: &[Process]) -> Option<Vec<String>> {
    (0..QUIET_TRIES).find_map(|_| {
        thread::sleep(Duration::from_millis(1));
        sleeping_threads(processes)
    })
}

fn sleeping_threads(processes: &[Process]) -> Option<Vec<String>> {
    processes.iter().map(Process::sleeping_threads).collect()
}

/// Moves a directory one file at a time, and keeps the attributes and mtimes of its directories.
fn move_tree(from: &Path, to: &Path) -> Result<(), Miss> {
    let (status, xattrs) = (Stat::from(&from.metadata()?), files::xattrs(from)?);
    fs::create_dir(to)?;
    for (name, kind) in files::entries(from)? {
        match kind {
            FileType::Directory => move_tree(&from.join(&name), &to.join(&name))?,
            _ => fs::rename(from.join(&name), to.join(&name))?,
        }
    }
    files::set_attributes(to, status.shape, &xattrs)?;
    files::set_modified(to, status.modified)?;
    Ok(fs::remove_dir(from)?)
}

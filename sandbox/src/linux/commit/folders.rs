//! Makes the folders in which a commit stages its files. Each lies on the mount that its files go
//! to, so that moving them into place needs no more room.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, StatxFlags};

use super::steps::set_modified_if_ours;
use crate::linux::contain::{Layout, Mount};
use crate::linux::files::{Context, Stat};

/// The name of the folder that holds a commit's journal, and the start of its other folders' names.
const NAME: &str = ".runahead-commit";

pub(crate) fn is_commit_folder(name: &OsStr) -> bool {
    name.as_bytes().starts_with(NAME.as_bytes())
}

/// Returns the places where a workspace's journal may be. `.git` is preferred, because few commands
/// list it, and a speculation that lists a directory is rejected when a name comes and goes in it.
pub(super) fn journal_folders(layout: &Layout) -> [PathBuf; 2] {
    let workspace = &layout.workspace.real;
    [workspace.join(".git").join(NAME), workspace.join(NAME)]
}

/// Returns the staging folder for a mount that holds neither the journal's folder nor the store.
pub(super) fn folder_in(mount: &Mount, layout: &Layout) -> PathBuf {
    let workspace = blake3::hash(layout.workspace.real.as_os_str().as_bytes());
    mount.real.join(format!("{NAME}-{}", &workspace.to_hex()[..12]))
}

/// The folders of one commit, which are removed when this value is dropped.
pub(super) struct Folders<'a> {
    layout: &'a Layout,
    /// The journal's folder, or `None` if the commit changes nothing that outlives the sandbox.
    pub(super) journal: Option<PathBuf>,
    pub(super) made: Vec<PathBuf>,
}

impl<'a> Folders<'a> {
    pub(super) fn new(layout: &'a Layout, journal: Option<PathBuf>) -> io::Result<Self> {
        let mut folders = Self { layout, journal: journal.clone(), made: Vec::new() };
        journal.map(|folder| folders.make(folder)).transpose()?;
        Ok(folders)
    }

    pub(super) fn for_mount(&mut self, mount: &Mount) -> io::Result<PathBuf> {
        let preferred = match &self.journal {
            Some(journal) if self.layout.outlives_sandbox(mount) => journal.clone(),
            _ => self.layout.store.join(NAME),
        };
        let is_beside = mount_id(parent(&preferred))? == mount_id(&mount.real)?;
        self.make(if is_beside { preferred } else { folder_in(mount, self.layout) })
    }

    /// Leaves the folders in place, for the next start to finish the commit from.
    pub(super) fn keep(mut self) {
        self.made.clear();
    }

    fn make(&mut self, folder: PathBuf) -> io::Result<PathBuf> {
        if !self.made.contains(&folder) {
            keeping_mtime(parent(&folder), || DirBuilder::new().mode(0o700).create(&folder))
                .context(format_args!("cannot make {}", folder.display()))?;
            self.made.push(folder.clone());
        }
        Ok(folder)
    }
}

impl Drop for Folders<'_> {
    /// The journal's folder is removed last, because the next start looks for the others only if it
    /// finds that one.
    fn drop(&mut self) {
        self.made.iter().rev().for_each(|folder| drop(remove(folder)));
    }
}

pub(super) fn remove(folder: &Path) -> io::Result<()> {
    keeping_mtime(parent(folder), || fs::remove_dir_all(folder))
}

fn keeping_mtime(directory: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let modified = Stat::from(&directory.metadata()?).modified;
    change()?;
    set_modified_if_ours(directory, modified)
}

fn parent(folder: &Path) -> &Path {
    folder.parent().expect("a commit's folder lies in another")
}

/// Returns a path's mount and device. A rename works only within one mount and, on btrfs, within
/// one device number.
fn mount_id(path: &Path) -> io::Result<(u64, u32, u32)> {
    let status = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID)?;
    Ok((status.stx_mnt_id, status.stx_dev_major, status.stx_dev_minor))
}

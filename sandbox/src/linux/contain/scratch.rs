//! Makes the folder that holds all of one sandbox's files, and removes such folders after a crash.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::mount::{UnmountFlags, unmount};
use rustix::process::geteuid;

use super::mounts::mount_points;
use crate::linux::commit::format_1;
use crate::linux::files::Context;

const PREFIX: &str = "runahead-scratch-";

pub(crate) fn is_scratch_folder(name: &OsStr) -> bool {
    name.as_bytes().starts_with(PREFIX.as_bytes())
}

/// A scratch folder is locked while its supervisor lives, so an unlocked one is known to be stale.
pub(super) struct Scratch {
    pub(super) path: PathBuf,
    _lock: File,
}

impl Scratch {
    pub(super) fn create(parent: &Path) -> io::Result<Self> {
        let in_parent = || format!("cannot make a scratch folder in {}", parent.display());
        let parent = parent.canonicalize().context(in_parent())?;
        // The folder gets the name that other sandboxes look for only once it is locked.
        let mut builder = tempfile::Builder::new();
        builder.prefix("runahead-new-").rand_bytes(10);
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let fresh = builder.tempdir_in(&parent).context(in_parent())?.keep();
        let lock = File::open(&fresh)?;
        lock.lock()?;
        let name = fresh.file_name().unwrap_or_default().to_string_lossy();
        let path = parent.join(name.replace("runahead-new-", PREFIX));
        fs::rename(&fresh, &path)?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let ours =
            || Some(mount_points().ok()?.into_iter().filter(|at| at.starts_with(&self.path)));
        for at in ours().into_iter().flatten() {
            let _ = unmount(&at, UnmountFlags::DETACH);
        }
        // Removal must never descend into a mount: one of them may be the user's workspace.
        if ours().is_some_and(|mut left| left.next().is_none()) {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// Removes the scratch folders that crashes have left beside our own. A folder that holds a journal
/// of format 1 stays until a sandbox works in that journal's `workspace`. Returns the reports of
/// the commits that were recovered.
pub(super) fn clear_stale(own: &Scratch, workspace: Option<&Path>) -> io::Result<Vec<String>> {
    let mut reports = Vec::new();
    for entry in fs::read_dir(own.path.parent().expect("it was made in a folder"))?.flatten() {
        let is_ours = is_scratch_folder(&entry.file_name())
            && entry.metadata().is_ok_and(|stat| stat.is_dir() && stat.uid() == geteuid().as_raw());
        if is_ours
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            if format_1::journal_in(&entry.path()).exists() {
                let report = workspace.map(|workspace| format_1::recover(&entry.path(), workspace));
                let Some(report) = report.transpose()?.flatten() else { continue };
                reports.push(report);
            }
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(reports)
}

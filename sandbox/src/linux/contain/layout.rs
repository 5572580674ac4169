//! Maps the paths that commands see to the places where their files really lie.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::public_folders::PublicFolders;
use crate::linux::files::Shape;

pub(crate) struct Layout {
    /// The folder that commands see as `/`.
    pub(crate) root: PathBuf,
    /// The folder that holds all of the sandbox's own files.
    pub(crate) scratch: PathBuf,
    /// The folder for the private folders and all layers, on one filesystem that overlays can write
    /// to.
    pub(crate) store: PathBuf,
    /// A fork mounts one overlay for each volume. A volume lists the lower folders that make up its
    /// real state, topmost first.
    pub(crate) volumes: Vec<Vec<PathBuf>>,
    /// The mounts, outermost first.
    pub(crate) mounts: Vec<Mount>,
    pub(crate) workspace: Mount,
    /// Programs outside the sandbox may be using the workspace.
    pub(crate) in_place: bool,
    /// Real commands run outside the sandbox too, and every path is the host's own.
    pub(crate) on_host: bool,
    /// There is no user namespace, so every owner is mapped.
    pub(crate) privileged: bool,
    /// Real commands see owners that speculations see as nobody.
    pub(crate) hides_owners: bool,
    pub(crate) public_folders: PublicFolders,
}

/// A host folder that commands see at another place than through the read-only root.
#[derive(Clone)]
pub(crate) struct Mount {
    pub(crate) at: PathBuf,
    pub(crate) real: PathBuf,
    /// The mount's volume and its folder within that volume, or `None` if the mount is read-only.
    pub(crate) writable: Option<(usize, &'static str)>,
}

impl Layout {
    pub(crate) fn mount_of(&self, path: &Path) -> Option<&Mount> {
        self.mounts.iter().rev().find(|mount| path.starts_with(&mount.at))
    }

    /// Returns the index of the volume that holds a path, or `None` if the path is read-only.
    pub(crate) fn volume_of(&self, path: &Path) -> Option<usize> {
        self.mount_of(path)?.writable.map(|(volume, _)| volume)
    }

    /// Returns the supervisor's path to the real, committed file.
    pub(crate) fn real(&self, path: &Path) -> PathBuf {
        match self.mount_of(path) {
            Some(mount) => rebase(path, &mount.at, &mount.real),
            None => self.seen(path),
        }
    }

    /// Returns the supervisor's path to what commands see. On a speculation's threads, that is the
    /// fork.
    pub(crate) fn seen(&self, path: &Path) -> PathBuf {
        rebase(path, Path::new("/"), &self.root)
    }

    /// Returns where a layer's folder keeps its version of a path, if that path can be written.
    pub(crate) fn upper(&self, layer: &Path, path: &Path) -> Option<PathBuf> {
        let mount = self.mount_of(path)?;
        let (volume, folder) = mount.writable?;
        let upper: PathBuf = layer.join(format!("{volume}/upper/{folder}")).components().collect();
        Some(rebase(path, &mount.at, &upper))
    }

    /// Whether a speculation would find something else at this path than a real command.
    pub(crate) fn is_unlike_host(&self, path: &Path) -> bool {
        const DEVICES: &str = "fd full null random shm stderr stdin stdout tty urandom zero";
        let is_known = || DEVICES.split(' ').any(|device| path.ends_with(device));
        self.on_host
            && (path == self.scratch || (path.parent() == Some("/dev".as_ref()) && !is_known()))
    }

    /// Whether a folder is like the host's /tmp: open to all, but with an owner that is not mapped.
    pub(crate) fn is_public_folder(&self, folder: Shape) -> bool {
        self.on_host && !self.privileged && !folder.is_ours() && folder.mode & 0o777 == 0o777
    }

    pub(crate) fn writable(&self) -> impl Iterator<Item = &Mount> {
        self.mounts.iter().filter(|mount| mount.writable.is_some())
    }

    /// Returns the upper folder and the host's folder of a mount that is itself an overlay.
    pub(crate) fn overlay_parts(&self, mount: &Mount) -> Option<(&Path, &Path)> {
        let (volume, _) = mount.writable?;
        match self.volumes[volume].as_slice() {
            [upper, host] => Some((upper, host)),
            _ => None,
        }
    }

    /// Returns the file that holds what real commands write to a path. There is none if the path is
    /// read-only, or if its mount is an overlay that has yet to copy the file up.
    pub(crate) fn stored(&self, path: &Path) -> Option<PathBuf> {
        let mount = self.mount_of(path).filter(|mount| mount.writable.is_some())?;
        match self.overlay_parts(mount) {
            Some((upper, _)) => Some(rebase(path, &mount.at, upper)).filter(|copy| copy.exists()),
            None => Some(rebase(path, &mount.at, &mount.real)),
        }
    }

    /// Whether a mount is a folder of the host's own, and not a private one.
    pub(crate) fn outlives_sandbox(&self, mount: &Mount) -> bool {
        !mount.real.starts_with(&self.scratch)
    }

    /// Takes the lock that keeps other sandboxes from committing to a shared workspace. Returns
    /// `None` if the lock cannot be taken.
    pub(crate) fn lock_workspace(&self) -> io::Result<Option<File>> {
        let lock = File::open(&self.workspace.real)?;
        Ok(lock.try_lock().is_ok().then_some(lock))
    }
}

/// Moves a path from one root to another. It never adds a trailing slash, which would make a lookup
/// follow a symlink.
fn rebase(path: &Path, from: &Path, to: &Path) -> PathBuf {
    let mut rebased = to.to_owned();
    rebased.extend(path.strip_prefix(from).unwrap_or(path).components());
    rebased
}

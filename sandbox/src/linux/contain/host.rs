//! Builds a root that shows the host as it is, for speculations whose real commands run outside.
//!
//! The root consists of bind mounts only, because an overlay would go on showing files that the
//! host has since replaced.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::layout::{Layout, Mount};
use super::mounts::{self, bind_read_only, has_mounts_beneath};
use super::namespaces::Owners;
use super::public_folders::PublicFolders;
use super::root::{TEMPORARY, populate_dev};
use crate::Config;
use crate::linux::files::Stat;

/// `workspace` must be canonical, and have no mount inside.
pub(super) fn build(
    config: &Config,
    workspace: PathBuf,
    scratch: &Path,
    owners: Owners,
    host_mounts: &[PathBuf],
) -> io::Result<Layout> {
    let privileged = owners == Owners::All;
    let home = config.variables.get("HOME").map(Path::new).filter(|home| {
        privileged || matches!(Stat::of(home), Ok(Some(stat)) if stat.shape.is_ours())
    });
    let temporary =
        Vec::from_iter(TEMPORARY.iter().flat_map(|(at, _)| Path::new(at).canonicalize()));
    let mut folders = temporary.clone();
    folders.extend(home.and_then(|home| home.canonicalize().ok()));
    // Only root may put an overlay on a folder that has mounts beneath it.
    folders.retain(|folder| {
        folder.is_dir() && (privileged || !has_mounts_beneath(folder, host_mounts))
    });
    folders.push(workspace.clone());
    let (folders, mounts) = arrange(folders, host_mounts);
    let layout = Layout {
        root: scratch.join("root"),
        scratch: scratch.into(),
        store: scratch.join("store"),
        mounts,
        volumes: folders.into_iter().map(|folder| vec![folder]).collect(),
        workspace: Mount { at: workspace.clone(), real: workspace, writable: None },
        in_place: true,
        on_host: true,
        privileged,
        hides_owners: owners == Owners::OwnOnly,
        public_folders: PublicFolders::new(temporary),
    };
    std::fs::create_dir(&layout.root)?;
    bind_read_only("/".as_ref(), &layout.root)?;
    // The store is a tmpfs, because any folder on disk could lie inside one of the lower
    // directories.
    mounts::tmpfs(&layout.store)?;
    let dev = layout.seen("/dev".as_ref());
    mounts::tmpfs(&dev)?;
    populate_dev(&dev)?;
    for mount in layout.writable() {
        std::fs::create_dir_all(layout.seen(&mount.at))?;
    }
    mounts::make_read_only(&dev)?;
    Ok(layout)
}

/// Chooses the folders that get an overlay, and lists all mounts. One overlay serves a folder and
/// those within it, except that the host's mounts in it are shown again on top, read-only.
fn arrange(wanted: Vec<PathBuf>, host_mounts: &[PathBuf]) -> (Vec<PathBuf>, Vec<Mount>) {
    let (mut folders, mut mounts) = (Vec::new(), Vec::<Mount>::new());
    for at in BTreeSet::from_iter(wanted.iter().chain(host_mounts)) {
        let outer = mounts.iter().rfind(|outer| at.starts_with(&outer.at));
        let is_in_overlay = outer.is_some_and(|outer| outer.writable.is_some());
        let is_covered = is_in_overlay && !host_mounts.contains(at);
        if wanted.contains(at) && !is_covered {
            let writable = Some((folders.len(), ""));
            mounts.push(Mount { at: at.clone(), real: at.clone(), writable });
            folders.push(at.clone());
        } else if is_in_overlay && !is_covered && matches!(Stat::of(at), Ok(Some(_))) {
            mounts.push(Mount { at: at.clone(), real: at.clone(), writable: None });
        }
    }
    (folders, mounts)
}

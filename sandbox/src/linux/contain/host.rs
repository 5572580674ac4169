//! Builds a root that shows the host as it is, for speculations whose real commands run outside.
//!
//! The root consists of bind mounts only, because an overlay would go on showing files that the
//! host has since replaced.

use std::io;
use std::path::{Path, PathBuf};

use super::layout::{Layout, Mount};
use super::mounts::{self, bind_read_only, has_mounts_beneath};
use super::root::{TEMPORARY, populate_dev};
use crate::Config;
use crate::linux::files::Stat;

/// `workspace` must be canonical, and have no mount inside.
pub(super) fn build(
    config: &Config,
    workspace: PathBuf,
    scratch: &Path,
    privileged: bool,
    host_mounts: &[PathBuf],
) -> io::Result<Layout> {
    let home = config.variables.get("HOME").map(Path::new).filter(|home| {
        privileged || matches!(Stat::of(home), Ok(Some(stat)) if stat.shape.is_ours())
    });
    let shared = TEMPORARY.iter().map(|(at, _)| Path::new(at)).chain(home);
    let mut folders: Vec<_> = shared.flat_map(Path::canonicalize).collect();
    folders.retain(|folder| folder.is_dir() && !has_mounts_beneath(folder, host_mounts));
    folders.push(workspace.clone());
    folders.sort();
    // One overlay serves a folder and all those in it.
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    let mount = |(volume, at): (usize, &PathBuf)| Mount {
        at: at.clone(),
        real: at.clone(),
        writable: Some((volume, "")),
    };
    let layout = Layout {
        root: scratch.join("root"),
        scratch: scratch.into(),
        store: scratch.join("store"),
        mounts: folders.iter().enumerate().map(mount).collect(),
        volumes: folders.into_iter().map(|folder| vec![folder]).collect(),
        workspace: Mount { at: workspace.clone(), real: workspace, writable: None },
        in_place: true,
        on_host: true,
        privileged,
    };
    std::fs::create_dir(&layout.root)?;
    bind_read_only("/".as_ref(), &layout.root)?;
    // The store is a tmpfs, because any folder on disk could lie inside one of the lower
    // directories.
    mounts::tmpfs(&layout.store)?;
    let dev = layout.seen("/dev".as_ref());
    mounts::tmpfs(&dev)?;
    populate_dev(&dev)?;
    for mount in &layout.mounts {
        std::fs::create_dir_all(layout.seen(&mount.at))?;
    }
    mounts::make_read_only(&dev)?;
    Ok(layout)
}

//! Makes a directory that a parent changed list in the order that it will have once committed.
//!
//! Overlayfs lists a merged directory in the order of its lowest layer, and puts the other layers'
//! names last, so `find | head` would differ from a serial run. A chain's overlays therefore have
//! one more layer beneath the real files. It gets every name of such a directory as a whiteout,
//! which hides nothing from down there, and the filesystem then sorts them by its own hash.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, mknodat};

use crate::linux::base::Base;
use crate::linux::dependency::Dependency;
use crate::linux::layer::Change;

/// Returns the extra layer's folder, which lies within the speculation's `own` and is laid out like
/// any layer's.
pub(crate) fn folder(own: &Path) -> PathBuf {
    own.join("order")
}

/// Creates a directory in the extra layer. This must happen before the kernel first looks the
/// directory up, because that is when it finds the directory's layers.
pub(crate) fn reserve(base: &Base, own: &Path, directory: &Path) -> io::Result<()> {
    base.layout.upper(&folder(own), directory).map_or(Ok(()), fs::create_dir_all)
}

/// Adds every name of a listed directory to the extra layer.
pub(crate) fn arrange(base: &Base, own: &Path, directory: &Dependency) -> io::Result<()> {
    let path = &directory.path;
    // The directory needs this even without new names, because the real files are not its lowest
    // layer.
    let is_in_a_layer = base.chain.iter().any(|layer| layer.changes.contains_key(path));
    let lowest = base.layout.upper(&folder(own), path).filter(|_| is_in_a_layer);
    let Some((lowest, entries)) = lowest.zip(directory.entries.as_ref()) else { return Ok(()) };
    for name in entries.keys() {
        let is_directory = |change: &Change| matches!(change, Change::Directory(_));
        let is_reserved = base
            .chain
            .iter()
            .any(|layer| layer.changes.get(&path.join(name)).is_some_and(is_directory));
        match is_reserved {
            true => fs::create_dir_all(lowest.join(name))?,
            false => mknodat(CWD, lowest.join(name), FileType::CharacterDevice, Mode::empty(), 0)?,
        }
    }
    Ok(())
}

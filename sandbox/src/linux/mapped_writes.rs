//! Finds the files whose bytes can change while their mtime and ctime stay the same.
//!
//! A write through a memory mapping moves those stamps only if it causes a page fault. On a disk,
//! the first write to a page does so, and later ones do not until the page has been written back.
//! On tmpfs, no write does so once the program has read the page.

use std::path::Path;

use crate::linux::base::{Base, Found};
use crate::linux::clock::{self, Stamp};
use crate::linux::contain::Layout;
use crate::linux::files;
use crate::linux::lease::{self, Lease};
use crate::miss::miss_if;
use crate::{Miss, Reason};

/// A changed page is taken to be written back within this time. By default, Linux takes about half
/// a minute.
const LONGEST_WRITEBACK: Stamp = 3600 * clock::SECOND;

/// The agent waits while verification hashes a file, so a speculation may not need a larger one.
const LARGEST_HASHED: u64 = 256 << 20;

/// Hashes a file that a command is about to read, unless its stamps would show every change.
pub(crate) fn digest_if_needed(
    base: &Base,
    path: &Path,
    found: &Found,
) -> Result<Option<blake3::Hash>, Miss> {
    let layout = &base.layout;
    let Some(stat) = found.stat.filter(|stat| stat.kind().is_file()) else { return Ok(None) };
    let is_mapped = |stored: &Path| {
        stat.modified > clock::now() - LONGEST_WRITEBACK && lease::is_open(stored, Lease::Read)
    };
    let is_needed = match (found.layer, layout.stored(path)) {
        (Some(_), _) => is_on_tmpfs(layout, path),
        (None, Some(stored)) => is_on_tmpfs(layout, path) || is_mapped(&stored),
        (None, None) => false,
    };
    if !is_needed {
        return Ok(None);
    }
    let evidence = format_args!("{} is too large to hash", path.display());
    miss_if(stat.size > LARGEST_HASHED, Reason::IncompleteRecord, evidence)?;
    // A command cannot read a file that the tracer cannot.
    Ok(files::digest(&base.source(path, found), stat.kind()).ok())
}

/// Whether what a real command writes to this path is kept on a tmpfs.
pub(crate) fn is_on_tmpfs(layout: &Layout, path: &Path) -> bool {
    let top = layout.volume_of(path).map(|volume| &layout.volumes[volume][0]);
    top.and_then(|top| rustix::fs::statfs(top).ok())
        .is_some_and(|filesystem| filesystem.f_type == libc::TMPFS_MAGIC)
}

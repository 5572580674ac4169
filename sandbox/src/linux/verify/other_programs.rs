//! Checks for other programs that use a shared workspace in ways that its files do not show.

use std::fs;

use rustix::fs::FileType;

use crate::linux::lease::{Lease, is_open};
use crate::linux::record::Record;
use crate::miss::miss_if;
use crate::{Miss, Reason};

pub(crate) fn check_other_programs(record: &Record) -> Result<(), Miss> {
    if !record.trace.locks.is_empty() {
        // Each line names its file as major:minor:inode.
        let held = fs::read_to_string("/proc/locks")?;
        for (path, inode) in &record.trace.locks {
            miss_if(held.contains(&format!(":{inode} ")), Reason::OutsideLock, path.display())?;
        }
    }
    // A commit replaces files by renaming, which would leave another writer writing to the old
    // file. Where the command wrote in place, a reader such as `tail -f` would also miss the write.
    let replaced = record.trace.dependencies.iter().filter(|dependency| {
        // A layer does not list the files that were moved out of a directory that is gone.
        let may_be_moved = dependency.writes.named && dependency.content;
        dependency.found.stat.is_some_and(|stat| stat.kind() == FileType::RegularFile)
            && (may_be_moved || record.layer.changes.contains_key(&dependency.path))
    });
    for dependency in replaced {
        let is_in_place = dependency.writes.opened && !dependency.writes.named;
        let lease = if is_in_place { Lease::Write } else { Lease::Read };
        miss_if(
            is_open(&dependency.real, lease),
            Reason::OutsideWriter,
            dependency.path.display(),
        )?;
    }
    Ok(())
}

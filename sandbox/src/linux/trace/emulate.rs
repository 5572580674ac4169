//! Answers the system calls whose real answers would reveal the overlay or the tracer.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, MemfdFlags, StatxFlags, makedev, memfd_create};

use super::listener::{Answer, Trap};
use super::shared_files::SharedFiles;
use super::syscalls::StatBuffer;
use crate::linux::clock::{self, Stamp};
use crate::linux::files;

/// A `stat` that the tracer has answered, with the values that the command was shown.
pub(super) struct Shown {
    pub(super) answer: Answer,
    pub(super) kind: FileType,
    pub(super) modified: Stamp,
    pub(super) size: u64,
}

/// Answers a `stat` of a file, a symlink or a directory, and leaves any other to the kernel.
///
/// A merged directory has a link count of 1, and the size of its topmost layer. `ls -l` shows both,
/// so they are corrected where the `real` directory is given. So are the inode number and the link
/// count of a file in `shared`.
pub(super) fn stat(
    trap: &Trap,
    buffer: StatBuffer,
    seen: &Path,
    flags: AtFlags,
    real: Option<&Path>,
    shared: &SharedFiles,
) -> io::Result<Option<Shown>> {
    let unmerged = |mode: u32, links: u64| match real {
        Some(real) if FileType::from_raw_mode(mode).is_dir() && links == 1 => unmerged(seen, real),
        _ => Ok(None),
    };
    let is_stored = |mode| {
        use FileType::{Directory, RegularFile, Symlink};
        matches!(FileType::from_raw_mode(mode), RegularFile | Directory | Symlink)
    };
    let (was_written, mode, modified, size) = match buffer {
        StatBuffer::Stat(address) => {
            let stat = rustix::fs::statat(CWD, seen, flags).ok();
            let Some(mut stat) = stat.filter(|stat| is_stored(stat.st_mode)) else {
                return Ok(None);
            };
            if let Some((links, size, blocks)) = unmerged(stat.st_mode, stat.st_nlink as _)? {
                (stat.st_nlink, stat.st_size, stat.st_blocks) =
                    (links as _, size as _, blocks as _);
            }
            if let Some((inode, links)) = shared.real_status((stat.st_dev, stat.st_ino))? {
                (stat.st_ino, stat.st_nlink) = (inode, links as _);
            }
            let modified = clock::stamp(stat.st_mtime as _, stat.st_mtime_nsec as _);
            (trap.write(address, &stat)?, stat.st_mode, modified, stat.st_size as u64)
        }
        StatBuffer::Statx { address, mask } => {
            // The overlay works its inode numbers out only when it is asked for them.
            let mask = StatxFlags::from_bits_retain(mask) | StatxFlags::INO;
            let stat = rustix::fs::statx(CWD, seen, flags, mask).ok();
            let Some(mut stat) = stat.filter(|stat| is_stored(stat.stx_mode.into())) else {
                return Ok(None);
            };
            if let Some((links, size, blocks)) =
                unmerged(stat.stx_mode.into(), stat.stx_nlink.into())?
            {
                (stat.stx_nlink, stat.stx_size, stat.stx_blocks) = (links as _, size, blocks);
            }
            let device = makedev(stat.stx_dev_major, stat.stx_dev_minor);
            if let Some((inode, links)) = shared.real_status((device, stat.stx_ino))? {
                (stat.stx_ino, stat.stx_nlink) = (inode, links as _);
            }
            let modified = clock::stamp(stat.stx_mtime.tv_sec, stat.stx_mtime.tv_nsec.into());
            (trap.write(address, &stat)?, stat.stx_mode.into(), modified, stat.stx_size)
        }
    };
    let kind = FileType::from_raw_mode(mode);
    Ok(Some(Shown { answer: answer(was_written)?, kind, modified, size }))
}

/// Returns the link count, size and blocks that a merged directory would have outside an overlay.
fn unmerged(seen: &Path, real: &Path) -> io::Result<Option<(u64, u64, u64)>> {
    let real = real.symlink_metadata().ok().filter(|real| real.is_dir());
    // Some filesystems give every directory a count of 1.
    if real.as_ref().is_some_and(|real| real.nlink() == 1) {
        return Ok(None);
    }
    let links = 2 + files::entries(seen)?.values().filter(|kind| kind.is_dir()).count();
    let sized = real.map_or_else(|| seen.symlink_metadata(), Ok)?;
    Ok(Some((links as u64, sized.size(), sized.blocks())))
}

pub(super) fn stat_filesystem(trap: &Trap, address: u64, real: &Path) -> io::Result<Answer> {
    answer(trap.write(address, &rustix::fs::statfs(real)?)?)
}

/// Returns a copy of the caller's /proc/self/status, with the seccomp lines of a process that lacks
/// our filter.
pub(super) fn status(trap: &Trap, root: &Path) -> io::Result<File> {
    let outside = fs::read_to_string(format!("/proc/{}/status", trap.tid))?;
    let ids = outside.lines().find(|line| line.starts_with("NStgid:")).unwrap_or_default();
    let pid = ids.rsplit('\t').next().unwrap_or_default();
    let inside = fs::read_to_string(root.join(format!("proc/{pid}/status")))?;
    let ours = fs::read_to_string("/proc/self/status")?;
    let mut unfiltered = ours.lines().filter(|line| line.starts_with("Seccomp"));
    let lines = inside.lines().map(|line| {
        if line.starts_with("Seccomp") { unfiltered.next().unwrap_or(line) } else { line }
    });
    let file = File::from(memfd_create("status", MemfdFlags::CLOEXEC)?);
    file.write_all_at(String::from_iter(lines.flat_map(|line| [line, "\n"])).as_bytes(), 0)?;
    Ok(file)
}

fn answer(was_written: bool) -> io::Result<Answer> {
    Ok(if was_written { Answer::Done } else { Answer::Fail(libc::EFAULT) })
}

//! Answers the questions to which an overlay or the tracer would give itself away.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, MemfdFlags, StatxFlags, memfd_create};

use super::listener::{Answer, Trap};
use super::syscalls::StatBuffer;
use crate::files;

/// A merged directory has a link count of 1, and the size of its topmost layer. `ls -l` shows both.
pub(super) fn stat_directory(
    trap: &Trap,
    buffer: StatBuffer,
    seen: &Path,
    real: &Path,
) -> io::Result<Answer> {
    let Ok(mut stat) = rustix::fs::lstat(seen) else { return Ok(Answer::Continue) };
    let real =
        rustix::fs::lstat(real).ok().filter(|it| FileType::from_raw_mode(it.st_mode).is_dir());
    // Some filesystems give every directory a count of 1.
    if stat.st_nlink != 1 || real.is_some_and(|real| real.st_nlink == 1) {
        return Ok(Answer::Continue);
    }
    let links = 2 + files::entries(seen)?.values().filter(|kind| kind.is_dir()).count();
    let (size, blocks) =
        real.map_or((stat.st_size, stat.st_blocks), |real| (real.st_size, real.st_blocks));
    answer(match buffer {
        StatBuffer::Stat(address) => {
            (stat.st_nlink, stat.st_size, stat.st_blocks) = (links as _, size, blocks);
            trap.write(address, &stat)?
        }
        StatBuffer::Statx { address, mask } => {
            let mask = StatxFlags::from_bits_retain(mask);
            let mut stat = rustix::fs::statx(CWD, seen, AtFlags::SYMLINK_NOFOLLOW, mask)?;
            (stat.stx_nlink, stat.stx_size, stat.stx_blocks) = (links as _, size as _, blocks as _);
            trap.write(address, &stat)?
        }
    })
}

pub(super) fn stat_filesystem(trap: &Trap, address: u64, real: &Path) -> io::Result<Answer> {
    answer(trap.write(address, &rustix::fs::statfs(real)?)?)
}

/// The caller's /proc/self/status, with the seccomp lines of a process that has no filter of ours.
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

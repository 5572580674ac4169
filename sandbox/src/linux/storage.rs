//! Reads and copies a file's inode flags and block allocation. An overlay's copy-up keeps neither.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{
    AtFlags, CWD, FallocateFlags, FileType, IFlags, Mode, OFlags, SeekFrom, StatxAttributes,
    StatxFlags,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::linux::files;

/// The flags by which a filesystem describes its own layout: encrypted, indexed, huge file, extents
/// and inline data. `chattr` sets the others.
const STRUCTURAL_FLAGS: u32 = 0x800 | 0x1000 | 0x4_0000 | 0x8_0000 | 0x1000_0000;

/// ext4 keeps this many extents in the inode, and needs a block to list more.
const EXTENTS_IN_INODE: u64 = 4;

/// Returns the flags that `chattr` has set. A file that cannot have flags, or cannot be opened, has
/// none.
pub(crate) fn flags(path: &Path, kind: FileType) -> u32 {
    let file = matches!(kind, FileType::RegularFile | FileType::Directory).then(|| open(path));
    let flags = file.and_then(|file| rustix::fs::ioctl_getflags(file.ok()?).ok());
    flags.map_or(0, |flags| flags.bits() & !STRUCTURAL_FLAGS)
}

/// Whether a path has inode flags. A symlink or an unreadable file can inherit flags from its
/// directory, and only `statx` shows those.
pub(crate) fn has_flags(path: &Path, kind: FileType) -> bool {
    let shown = StatxAttributes::COMPRESSED
        | StatxAttributes::IMMUTABLE
        | StatxAttributes::APPEND
        | StatxAttributes::NODUMP;
    let status = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    status.is_ok_and(|status| status.stx_attributes.intersects(shown)) || flags(path, kind) != 0
}

pub(crate) fn add_flags(path: &Path, flags: u32) -> io::Result<()> {
    let file = open(path)?;
    let present = rustix::fs::ioctl_getflags(&file)?;
    Ok(rustix::fs::ioctl_setflags(&file, present | IFlags::from_bits_retain(flags))?)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Blocks {
    /// There is a block for every byte, and no more.
    Dense,
    /// There are holes, and every block holds data.
    Sparse,
    /// Some blocks are reserved and not written yet, and they fill the file exactly.
    Reserved,
    /// Blocks are reserved past the file's end, or beside holes. No copy can have the same.
    Irregular,
}

impl Blocks {
    /// Classifies the blocks of `path`, which must be a regular file.
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        let metadata = file.metadata()?;
        let block = metadata.blksize();
        let (size, allocated) = (metadata.size().next_multiple_of(block), metadata.blocks() * 512);
        let data: u64 =
            data_ranges(&file)?.iter().map(|(_, length)| length.next_multiple_of(block)).sum();
        // The count includes the filesystem's own blocks, for extended attributes and for extents.
        let holds_more_than = |bytes: u64| -> io::Result<bool> {
            let extents = if bytes > EXTENTS_IN_INODE * block { block + bytes / 256 } else { 0 };
            let surplus = allocated.saturating_sub(bytes + extents);
            Ok(surplus > block || (surplus > 0 && files::all_xattrs(path)?.is_empty()))
        };
        Ok(match () {
            () if holds_more_than(size)? => Self::Irregular,
            () if data == size => Self::Dense,
            () if allocated >= size => Self::Reserved,
            () if holds_more_than(data)? => Self::Irregular,
            () => Self::Sparse,
        })
    }
}

/// Copies a regular file's bytes to a new file, and leaves its holes unfilled.
pub(crate) fn copy_bytes(from: &Path, to: &Path) -> io::Result<()> {
    let (mut original, mut copy) = (open(from)?, fs::File::create_new(to)?);
    let metadata = original.metadata()?;
    if metadata.blocks() * 512 >= metadata.size() {
        return io::copy(&mut original, &mut copy).map(drop);
    }
    for (start, length) in data_ranges(&original)? {
        original.seek(io::SeekFrom::Start(start))?;
        copy.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut (&original).take(length), &mut copy)?;
    }
    copy.set_len(metadata.size())
}

/// Gives a copy of a file the holes that the original has, and keeps the copy's mode and mtime.
pub(crate) fn copy_holes(original: &Path, copy: &Path) -> io::Result<()> {
    let (original, before) = (open(original)?, copy.symlink_metadata()?);
    let file = File::options().write(true).open(copy)?;
    let last_block_end = before.size().next_multiple_of(before.blksize());
    let mut start = 0;
    for (data, length) in data_ranges(&original)?.into_iter().chain([(last_block_end, 0)]) {
        if start < data.min(before.size()) {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            rustix::fs::fallocate(&file, hole, start, data - start)?;
        }
        start = data + length;
    }
    file.set_permissions(before.permissions())?;
    file.set_modified(before.modified()?)
}

/// Returns the start and the length of each range that is not a hole.
fn data_ranges(file: &File) -> io::Result<Vec<(u64, u64)>> {
    let (mut ranges, mut end) = (Vec::new(), 0);
    loop {
        let start = match rustix::fs::seek(file, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(ranges),
            start => start?,
        };
        end = rustix::fs::seek(file, SeekFrom::Hole(start))?;
        ranges.push((start, end - start));
    }
}

/// Opens a file for reading. The call does not block, because the path may have become a FIFO
/// meanwhile.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

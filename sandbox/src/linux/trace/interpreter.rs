//! Finds the interpreter that the kernel opens by itself during `execve`, with no system call to
//! trap.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// Returns the path on a script's `#!` line, or a 64-bit ELF file's loader. A 32-bit program is
/// stopped at its first system call.
pub(super) fn of(program: &Path) -> Option<Vec<u8>> {
    let file = File::open(program).ok()?;
    let read = |offset: u64, length: u64| {
        let mut bytes = vec![0; length.min(1 << 16) as usize];
        let count = file.read_at(&mut bytes, offset).ok()?;
        bytes.truncate(count);
        Some(bytes)
    };
    let head = read(0, 256)?;
    if let Some(line) = head.strip_prefix(b"#!") {
        let line = line.split(|byte| b"\n\0".contains(byte)).next()?;
        let mut words = line.split(|byte| b" \t".contains(byte));
        return words.find(|word| !word.is_empty()).map(Vec::from);
    }
    if !head.starts_with(b"\x7fELF\x02") {
        return None;
    }
    const SEGMENT: u64 = 56;
    let segments = read(number(&head, 32, 8)?, number(&head, 56, 2)? * SEGMENT)?;
    let is_loader = |segment: &&[u8]| number(segment, 0, 4) == Some(libc::PT_INTERP.into());
    let segment = segments.chunks(SEGMENT as usize).find(is_loader)?;
    let path = read(number(segment, 8, 8)?, number(segment, 32, 8)?)?;
    path.split(|&byte| byte == 0).next().map(Vec::from)
}

/// Reads a little-endian field.
fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    let field = bytes.get(offset..offset + width)?;
    Some(field.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

//! Reads which files a git index stages. The rest of an index is a cache of inodes and timestamps.

/// Returns a digest of the modes, object ids and names in an index of version 2.
pub(super) fn staged_files(index: &[u8]) -> Option<blake3::Hash> {
    let (count, mut rest) = index.strip_prefix(b"DIRC\0\0\0\x02")?.split_first_chunk()?;
    let mut hasher = blake3::Hasher::new();
    for _ in 0..u32::from_be_bytes(*count) {
        let end = 62 + memchr::memchr(0, rest.get(62..)?)?;
        hasher.update(&rest[24..28]).update(&rest[40..=end]);
        rest = rest.get((end + 1).next_multiple_of(8)..)?;
    }
    Some(hasher.finalize())
}

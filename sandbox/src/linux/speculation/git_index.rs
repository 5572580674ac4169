//! Rejects a speculation that wrote a git index which its commit would make out of date.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use memchr::memmem;
use rustix::fs::FileType;

use crate::linux::base::Base;
use crate::linux::clock::{self, Stamp};
use crate::linux::files::Stat;
use crate::linux::layer::{Change, Layer};
use crate::linux::trace::Trace;
use crate::{Miss, Reason};

/// Fails if an index holds the ctime of an uncommitted file. Every commit changes the ctimes of its
/// files, and git's plumbing commands treat a file whose ctime has moved as modified. The same goes
/// for a file of which the command has removed or added another name.
pub(crate) fn check_git_indexes(layer: &Layer, base: &Base, trace: &Trace) -> Result<(), Miss> {
    let is_named_index =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("index"));
    for (path, _) in regular_files(layer).filter(|(path, _)| is_named_index(path)) {
        let bytes = fs::read(layer.upper(&base.layout, path))?;
        if bytes.starts_with(b"DIRC")
            && (trace.has_relinked || holds_ctime_of_uncommitted(&bytes, layer, base))
        {
            return Err(Miss::at(Reason::GitIndex, path));
        }
    }
    Ok(())
}

fn holds_ctime_of_uncommitted(bytes: &[u8], layer: &Layer, base: &Base) -> bool {
    let layers = base.chain.iter().map(|parent| &**parent).chain([layer]);
    let files = layers
        .flat_map(|layer| layer.changes.values())
        .filter(|change| matches!(change, Change::File(_)));
    // An entry starts with the ctime's seconds and nanoseconds, both big-endian.
    let spell = |stamp: Stamp| {
        [clock::second_of(stamp), stamp % clock::SECOND].map(|part| (part as u32).to_be_bytes())
    };
    let ctimes: BTreeSet<_> =
        files.filter_map(Change::stat).map(|stat| spell(stat.changed)).collect();
    let seconds: BTreeSet<_> = ctimes.iter().map(|[second, _]| *second).collect();
    seconds.into_iter().any(|second| {
        let mut nanoseconds =
            memmem::find_iter(bytes, &second).filter_map(|at| bytes.get(at + 4..)?.first_chunk());
        nanoseconds.any(|nanosecond| ctimes.contains(&[second, *nanosecond]))
    })
}

fn regular_files(layer: &Layer) -> impl Iterator<Item = (&Path, &Stat)> {
    let stats =
        layer.changes.iter().filter_map(|(path, change)| Some((path.as_path(), change.stat()?)));
    stats.filter(|(_, stat)| stat.kind() == FileType::RegularFile)
}

//! Gives a commit's files mtimes in the order of the trajectory, and refuses where a command has
//! written down a stamp that the commit changes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::Path;

use memchr::memmem;
use rustix::fs::FileType;

use crate::base::Base;
use crate::clock::{self, Stamp};
use crate::files::Stat;
use crate::layer::{Change, Layer};
use crate::speculation::Record;
use crate::verify::Moved;
use crate::{Miss, Reason};

/// Wide enough for programs that keep stamps as floats.
const STEP: Stamp = 1_000;

/// A larger file is not searched for stamps, and is taken to hold them.
const SEARCH_LIMIT: u64 = 32 << 20;

/// How gzip, zip, bzip2, xz, zstd and 7z files start. An archive's stamps cannot be seen in them.
const COMPRESSED: [&[u8]; 6] =
    [b"\x1f\x8b", b"PK\x03\x04", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"];

/// New mtimes for old ones. A stamp that is not in it stays.
pub(super) struct Restamping(BTreeMap<Stamp, Stamp>);

impl Restamping {
    /// A step's own stamps stay unless something was written after them, because build tools and
    /// caches remember them. Stamps carried over from a parent follow that parent's.
    pub(super) fn new(record: &Record, moved: &Moved, after: Option<Stamp>) -> Self {
        let own = own_stamps(&record.layer).into_iter().filter(|_| after.is_some());
        let now = clock::now().max(after.unwrap_or(0) + STEP);
        Self(moved.iter().copied().chain(own.zip((0..).map(|rank| now + rank * STEP))).collect())
    }

    pub(super) fn apply(&self, stamp: Stamp) -> Stamp {
        self.0.get(&stamp).copied().unwrap_or(stamp)
    }
}

pub(super) fn own_stamps(layer: &Layer) -> BTreeSet<Stamp> {
    layer.changes.values().filter_map(Change::stamp).filter(|&stamp| layer.made(stamp)).collect()
}

/// Refuses to restamp a file whose mtime the command read and then wrote into a file, as bytecode
/// caches and ninja's log do. They would take it for changed, and redo work that a serial run skips.
pub(super) fn check_unrecorded(record: &Record) -> Result<(), Miss> {
    let layer = &record.layer;
    let seen = record.trace.dependencies.iter().filter_map(|it| {
        match (layer.changes.get(&it.path), it.found.layer) {
            (Some(Change::File(own)), _) if it.writes.revisited && layer.made(own.modified) => {
                Some(own.modified)
            }
            (_, Some(parent)) if it.saw_stamp() && !it.found.is_dir() => it
                .found
                .stat
                .map(|stat| stat.modified)
                .filter(|&stamp| record.base.chain[parent].made(stamp)),
            _ => None,
        }
    });
    let seen: BTreeSet<Stamp> = seen.collect();
    let seconds: BTreeSet<u32> = seen.iter().map(|&it| clock::second_of(it) as u32).collect();
    let spellings: Vec<Vec<u8>> = seconds.iter().copied().flat_map(spellings).collect();
    for (path, stat) in regular_files(layer).filter(|_| !seen.is_empty()) {
        // Unpacking an archive gives a file the stamp of another, cut to a coarser unit.
        let is_rounded_copy = [1000, 1_000_000, clock::SECOND].iter().any(|unit| {
            stat.modified % unit == 0
                && seen.range(stat.modified + 1..stat.modified + unit).next().is_some()
        });
        let holds_one = |bytes: Vec<u8>| {
            COMPRESSED.iter().any(|start| bytes.starts_with(start))
                || spellings.iter().any(|spelling| memmem::find(&bytes, spelling).is_some())
        };
        if is_rounded_copy
            || stat.size > SEARCH_LIMIT
            || holds_one(fs::read(layer.upper(&record.base, path))?)
        {
            return Err(Miss::at(Reason::StampRecorded, path));
        }
    }
    Ok(())
}

/// In binary, in decimal, as tar and cpio write it, and as the end of a time of day.
fn spellings(second: u32) -> [Vec<u8>; 6] {
    [
        second.to_le_bytes().into(),
        second.to_be_bytes().into(),
        second.to_string().into(),
        format!("{second:o}").into(),
        format!("{second:X}").into(),
        format!(":{:02}:{:02}", second / 60 % 60, second % 60).into(),
    ]
}

/// Every commit changes its files' ctimes. Git's index keeps those, and its plumbing commands take
/// a file whose ctime has moved for modified.
pub(crate) fn check_git_indexes(layer: &Layer, base: &Base) -> Result<(), Miss> {
    let is_named_index =
        |path: &Path| path.file_name().is_some_and(|name| name.to_string_lossy().contains("index"));
    for (path, _) in regular_files(layer).filter(|(path, _)| is_named_index(path)) {
        if holds_ctime_of_uncommitted(&layer.upper(base, path), layer, base)? {
            return Err(Miss::at(Reason::GitIndex, path));
        }
    }
    Ok(())
}

fn holds_ctime_of_uncommitted(index: &Path, layer: &Layer, base: &Base) -> io::Result<bool> {
    let bytes = fs::read(index)?;
    if !bytes.starts_with(b"DIRC") {
        return Ok(false);
    }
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
    Ok(seconds.into_iter().any(|second| {
        let mut nanoseconds =
            memmem::find_iter(&bytes, &second).filter_map(|at| bytes.get(at + 4..)?.first_chunk());
        nanoseconds.any(|nanosecond| ctimes.contains(&[second, *nanosecond]))
    }))
}

fn regular_files(layer: &Layer) -> impl Iterator<Item = (&Path, &Stat)> {
    let stats =
        layer.changes.iter().filter_map(|(path, change)| Some((path.as_path(), change.stat()?)));
    stats.filter(|(_, stat)| stat.kind() == FileType::RegularFile)
}

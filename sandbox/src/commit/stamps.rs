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

/// Files that list stamps are small; larger ones are not searched.
const SEARCH_LIMIT: u64 = 32 << 20;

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
    let seconds: BTreeSet<u32> = seen.map(|stamp| clock::second_of(stamp) as u32).collect();
    let spellings: Vec<Vec<u8>> = seconds
        .iter()
        .flat_map(|it| [it.to_le_bytes().into(), it.to_be_bytes().into(), it.to_string().into()])
        .collect();
    for (path, _) in
        regular_files(layer).filter(|(_, stat)| !spellings.is_empty() && stat.size <= SEARCH_LIMIT)
    {
        let bytes = fs::read(layer.upper(&record.base, path))?;
        if spellings.iter().any(|spelling| memmem::find(&bytes, spelling).is_some()) {
            return Err(Miss::at(Reason::StampRecorded, path));
        }
    }
    Ok(())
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

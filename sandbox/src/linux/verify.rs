//! Checks that what a speculation saw is what a real command would see now.

mod baselines;
pub(crate) mod foreseen;
mod mentions;
mod other_programs;

use std::fs;
use std::path::PathBuf;

use crate::linux::commit::is_commit_folder;
use crate::linux::dependency::Dependency;
use crate::linux::files::{self, Stat};
use crate::linux::layer::{Change, Layer};
use crate::linux::record::Record;
use crate::linux::{clock, storage};
use crate::miss::miss_if;
use crate::{Aspect, Miss, Reason, Validator};

pub(crate) use baselines::Baselines;
pub(crate) use mentions::check_unmentioned;
pub(crate) use other_programs::check_other_programs;

pub(crate) fn validate(record: &Record, baselines: &Baselines) -> Result<(), Miss> {
    let ignored = match baselines.validator {
        Validator::Traced => None,
        Validator::TracedWithout(aspect) => Some(aspect),
        _ => return baselines.validate(record),
    };
    for dependency in checked(record) {
        check(record, dependency, Stat::of(&dependency.real)?, ignored)?;
    }
    record.trace.network.check()
}

/// Returns the dependencies that need a check. A path with no parent is covered by an ancestor's.
fn checked(record: &Record) -> impl Iterator<Item = &Dependency> {
    record.trace.dependencies.iter().filter(|dependency| !dependency.has_no_parent)
}

/// Checks the writable paths that the speculation relied on a second time, just before the commit.
/// It allows for the `folders` that the commit has made by then, and for its new names of the files
/// whose earlier status is in `linked`.
pub(crate) fn check_workspace(
    record: &Record,
    folders: &[PathBuf],
    linked: &[Stat],
) -> Result<(), Miss> {
    let layout = &record.base.layout;
    let is_writable = |dependency: &&Dependency| layout.volume_of(&dependency.path).is_some();
    for dependency in checked(record).filter(is_writable) {
        let before_staging =
            |now: Stat| *linked.iter().find(|old| now.is_relinked(old)).unwrap_or(&now);
        let mut now = Stat::of(&dependency.real)?.map(before_staging);
        if folders.iter().any(|folder| folder.parent() == Some(&dependency.real))
            && let (Some(now), Some(seen)) = (&mut now, dependency.found.stat)
        {
            (now.links, now.size) = (seen.links, seen.size);
        }
        check(record, dependency, now, None)?;
    }
    Ok(())
}

fn check(
    record: &Record,
    dependency: &Dependency,
    mut now: Option<Stat>,
    ignored: Option<Aspect>,
) -> Result<(), Miss> {
    let Dependency { path, real, found, writes, .. } = dependency;
    if let (Some(now), Some(seen), None) = (&mut now, found.stat, found.layer)
        && seen.is_dir()
        && record.base.layout.public_folders.is_as_steps_left_it(path, seen)
    {
        (now.modified, now.links, now.size) = (seen.modified, seen.links, seen.size);
    }
    if let Some(aspect) = broken_aspect(record, dependency, now, ignored)? {
        return Err(Miss::at(Reason::Stale(aspect), path));
    }
    let (Some(seen), Some(now)) = (found.stat, now) else { return Ok(()) };
    // Committing the parent that wrote this path may have moved an mtime that the command could
    // see.
    let has_moved = dependency.saw_stamp() && seen.modified != now.modified;
    miss_if(has_moved && ignored.is_none(), Reason::StampOrder, path.display())?;
    miss_if(
        writes.any() && storage::has_flags(real, now.kind()),
        Reason::InodeFlags,
        path.display(),
    )
}

fn broken_aspect(
    record: &Record,
    dependency: &Dependency,
    now: Option<Stat>,
    ignored: Option<Aspect>,
) -> Result<Option<Aspect>, Miss> {
    let counts = |aspect| ignored != Some(aspect);
    let real = &dependency.real;
    if dependency.found.stat.map(|seen| seen.shape) != now.map(|now| now.shape) {
        return Ok(counts(Aspect::Lookup).then_some(Aspect::Lookup));
    }
    let (Some(seen), Some(now)) = (dependency.found.stat, now) else { return Ok(None) };
    if let Some(target) = dependency.target.as_ref().filter(|_| counts(Aspect::Target))
        && fs::read_link(real).ok().as_ref() != Some(target)
    {
        return Ok(Some(Aspect::Target));
    }
    if let Some(entries) = dependency.entries.as_ref().filter(|_| counts(Aspect::Entries)) {
        // Any change to a real directory's entries moves its ctime, so most need no second listing.
        let is_untouched = dependency.found.layer.is_none() && dependency.metadata && now == seen;
        let differs = |mut now: files::Entries| {
            now.retain(|name, _| !is_commit_folder(name));
            now != *entries
        };
        if !is_untouched && differs(files::entries(real)?) {
            return Ok(Some(Aspect::Entries));
        }
    }
    if let Some(xattrs) = dependency.attributes.as_ref().filter(|_| counts(Aspect::Attributes))
        && ((!seen.is_dir() && seen.links != now.links) || files::xattrs(real)? != *xattrs)
    {
        return Ok(Some(Aspect::Attributes));
    }
    let by_stamp = [(Aspect::Content, dependency.content), (Aspect::Metadata, dependency.metadata)];
    let aspect = by_stamp.into_iter().find(|&(aspect, applies)| applies && counts(aspect));
    let has_same_bytes = |digest| files::digest(real, now.kind()).is_ok_and(|now| now == digest);
    let is_same = || {
        is_same_version(record, dependency, seen, now)
            && dependency.digest.filter(|_| counts(Aspect::Content)).is_none_or(has_same_bytes)
    };
    Ok(aspect.map(|(aspect, _)| aspect).filter(|_| !is_same()))
}

fn is_same_version(record: &Record, dependency: &Dependency, seen: Stat, now: Stat) -> bool {
    let placed = |layer: &Layer| layer.placed.get()?.get(&dependency.path).copied();
    // A change between the fork's start and the command's first look would be out of order with the
    // command's own mtimes.
    let is_late = |stamp| stamp > record.started && stamp <= clock::now();
    match (dependency.found.layer, seen.is_dir()) {
        (None, false) => now == seen && !seen.has_changed_since(record.started),
        // A commit renames files into a directory where a real command would have written them in
        // place, so a directory's ctime is not compared.
        (None, true) => {
            (now.modified, now.links, now.size) == (seen.modified, seen.links, seen.size)
                && !is_late(seen.modified)
        }
        // A parent's file is compared with what its commit placed, because the commit changed the
        // inode and ctime.
        (Some(index), false) => placed(&record.base.chain[index]) == Some(now),
        (Some(_), true) => {
            let stamped_it = |layer: &Layer| {
                layer.changes.get(&dependency.path).and_then(Change::stamp) == Some(seen.modified)
            };
            let restamped = |layer: &Layer| {
                stamped_it(layer)
                    && placed(layer).is_some_and(|placed| placed.modified == now.modified)
            };
            now.modified == seen.modified || record.base.chain.iter().any(|layer| restamped(layer))
        }
    }
}

/// Returns the parents without whose writes the speculation would have seen something else.
pub(crate) fn read_from(record: &Record) -> Vec<u64> {
    let supplies = |layer: &Layer, dependency: &Dependency| match layer
        .changes
        .get(&dependency.path)
    {
        None => false,
        Some(Change::Directory(dir)) => dir.is_new || (dir.sets_modified && dependency.metadata),
        Some(Change::File(_) | Change::Removed) => true,
    };
    let from_layers =
        || record.trace.dependencies.iter().filter(|dependency| dependency.found.layer.is_some());
    let parents = record
        .base
        .chain
        .iter()
        .filter(|layer| from_layers().any(|dependency| supplies(layer, dependency)));
    parents.map(|layer| layer.id).collect()
}

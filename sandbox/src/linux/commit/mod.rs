//! Moves a verified speculation's writes into the real directories, either all of them or none.
//!
//! `staging` first puts every file in one of the `folders` on its destination's mount. The `steps`
//! then rename them into place, under a `journal` where the destination outlives the sandbox.

mod folders;
pub(crate) mod format_1;
mod journal;
mod staging;
pub(crate) mod stamps;
mod steps;
mod targets;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::linux::clock::Stamp;
use crate::linux::files::Stat;
use crate::linux::record::Record;
use crate::linux::verify::{self, Baselines};
use crate::{Aspect, Miss, Reason};
use folders::Folders;
use staging::Staging;
use steps::Steps;
use targets::Targets;

pub(crate) use folders::is_commit_folder;
pub(crate) use journal::recover;

/// A speculation that passed verification.
pub(crate) struct Commit {
    targets: Targets,
    _lock: Option<File>,
}

impl Commit {
    pub(crate) fn verify(record: &Record, baselines: &Baselines) -> Result<Self, Miss> {
        let layout = &record.base.layout;
        let mut lock = None;
        if layout.in_place {
            let taken = Miss::at(Reason::OutsideLock, &layout.workspace.at);
            lock = Some(layout.lock_workspace()?.ok_or(taken)?);
        }
        // This comes before the dependencies are checked, so that no edit can fall between the two.
        let targets = Targets::read(record)?;
        verify::validate(record, baselines)?;
        Ok(Self { targets, _lock: lock })
    }

    /// Makes the changes. After a miss, nothing has changed. After an error, the commit is half
    /// done and the sandbox cannot go on. [`Staging`] explains `shift` and `keeps_layer`.
    pub(crate) fn apply(
        self,
        record: &Record,
        shift: Stamp,
        keeps_layer: bool,
    ) -> io::Result<Result<(), Miss>> {
        let (layout, layer) = (&record.base.layout, &record.layer);
        let staging = Staging { record, targets: &self.targets, shift, keeps_layer };
        let (folders, steps) = match self.prepare(&staging) {
            Ok(prepared) => prepared,
            Err(miss) => return Ok(Err(miss)),
        };
        match steps.apply() {
            Ok(Ok(())) => drop(folders),
            Ok(Err(miss)) => return Ok(Err(miss)),
            Err(error) => {
                folders.keep();
                return Err(error);
            }
        }
        let mut placed = FxHashMap::default();
        // A child has seen the layer's copy of a linked file, whose link count is not the real one.
        let is_link = |change| record.trace.linked_source(change).is_some();
        for (path, change) in layer.changes.iter().filter(|(_, change)| !is_link(change)) {
            // An outside edit just after the commit must not be recorded as this step's version.
            let is_ours = |now: &Stat| {
                change.stamp().is_none_or(|stamp| layer.shifted(stamp, shift) == now.modified)
            };
            let stat = Stat::of(&layout.real(path))?;
            placed.extend(stat.filter(is_ours).map(|stat| (path.clone(), stat)));
        }
        let _ = layer.placed.set(placed);
        Ok(Ok(()))
    }

    /// Does all that can be done before the first change to a real directory.
    fn prepare<'a>(&self, staging: &Staging<'a>) -> Result<(Folders<'a>, Steps), Miss> {
        let record = staging.record;
        let layout = &record.base.layout;
        let mut folders =
            Folders::new(layout, self.journal_folder(record)?).map_err(Miss::of_commit)?;
        let mut linked = Vec::new();
        for source in record.trace.linked_sources.values() {
            linked.extend(Stat::of(&layout.real(source))?);
        }
        let steps = staging.stage(&mut folders)?;
        if let Some(folder) = &folders.journal {
            journal::write(folder, layout, &record.command, &steps).map_err(Miss::of_commit)?;
        }
        // Other programs may have changed the workspace since the verification.
        if layout.in_place {
            verify::check_other_programs(record)?;
            verify::check_workspace(record, &folders.made, &linked)?;
            check_unedited(&steps)?;
        }
        Ok((folders, steps))
    }

    /// Chooses the journal's folder. A commit needs no journal if all that it changes is removed
    /// with the sandbox.
    fn journal_folder(&self, record: &Record) -> Result<Option<PathBuf>, Miss> {
        let (layout, changes) = (&record.base.layout, &record.layer.changes);
        let is_lasting = |path: &PathBuf| {
            layout.mount_of(path).is_some_and(|mount| layout.outlives_sandbox(mount))
        };
        if !changes.keys().any(is_lasting) {
            return Ok(None);
        }
        let is_cleared = |folder: &Path| {
            self.targets.cleared.iter().any(|path| folder.starts_with(layout.real(path)))
        };
        let can_hold = |folder: &PathBuf| {
            let parent = folder.parent().and_then(|parent| parent.symlink_metadata().ok());
            parent.is_some_and(|parent| parent.is_dir()) && !is_cleared(folder)
        };
        match folders::journal_folders(layout).into_iter().find(can_hold) {
            None => Err(Miss::new(Reason::UnlikeHost, "it removes the workspace")),
            folder => Ok(folder),
        }
    }
}

/// Checks once more that nobody has edited the files that are about to be replaced or removed.
fn check_unedited(steps: &Steps) -> Result<(), Miss> {
    for step in steps.iter() {
        if let [Some(expected), _] = step.files()
            && !expected.is_dir()
            && !Stat::of(step.path())?.is_some_and(|now| now.is_as_planned(&expected))
        {
            return Err(Miss::at(Reason::Stale(Aspect::Content), step.path()));
        }
    }
    Ok(())
}

//! Moves a verified speculation's writes into the real directories.

mod journal;
pub(crate) mod stamps;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::clock::Stamp;
use crate::files::{self, Stat};
use crate::layer::Change;
use crate::speculation::Record;
use crate::verify::{self, Baselines, Moved};
use crate::{Aspect, Miss, Reason};
use journal::{Action, Step};
use stamps::Restamping;

pub(crate) use journal::{is_pending, recover};

/// A speculation that passed verification, with what stood at each path that it changes.
pub(crate) struct Commit {
    /// Removals that clear the way, deepest first.
    clearing: Vec<Step>,
    /// What is left at each changed path once the way is clear.
    standing: FxHashMap<PathBuf, Stat>,
    moved: Moved,
    /// If something was written after this step's own writes: the stamp that they must now follow.
    pub(crate) restamp_after: Option<Stamp>,
    _lock: Option<File>,
}

impl Commit {
    /// `last_write` is no earlier than the newest stamp of any step so far.
    pub(crate) fn verify(
        record: &Record,
        baselines: &Baselines,
        last_write: Stamp,
    ) -> Result<Self, Miss> {
        let layout = &record.base.layout;
        let mut lock = None;
        if layout.in_place {
            let taken = Miss::at(Reason::OutsideLock, &layout.workspace.at);
            lock = Some(layout.lock_workspace()?.ok_or(taken)?);
        }
        // Other programs' writes are not counted in `last_write`, so in place any may be later.
        let is_late = stamps::own_stamps(&record.layer)
            .first()
            .is_some_and(|&it| layout.in_place || it <= last_write);
        let (clearing, standing, moved) = Default::default();
        let restamp_after = is_late.then_some(last_write);
        let mut commit = Self { clearing, standing, moved, restamp_after, _lock: lock };
        // Before the dependencies are checked, so that no edit can fall between the two unnoticed.
        commit.survey_targets(record)?;
        commit.moved = verify::validate(record, baselines)?;
        if is_late || !commit.moved.is_empty() {
            stamps::check_unrecorded(record)?;
        }
        Ok(commit)
    }

    fn survey_targets(&mut self, record: &Record) -> io::Result<()> {
        let layout = &record.base.layout;
        for (path, change) in &record.layer.changes {
            // Beneath a directory that is new there is nothing, whatever a lookup there finds now.
            let is_reachable = layout.mount_of(path).is_some_and(|mount| mount.at == *path)
                || path
                    .parent()
                    .is_some_and(|parent| self.standing.get(parent).is_some_and(Stat::is_dir));
            let real = layout.real(path);
            let Some(stat) = (if is_reachable { Stat::of(&real)? } else { None }) else { continue };
            let stays = match change {
                Change::Removed => false,
                Change::File(_) => !stat.is_dir(),
                Change::Directory(directory) => stat.is_dir() && !directory.is_opaque,
            };
            if stays {
                self.standing.insert(path.clone(), stat);
            } else {
                self.clear(real, stat)?;
            }
        }
        Ok(())
    }

    fn clear(&mut self, real: PathBuf, expected: Stat) -> io::Result<()> {
        if !expected.is_dir() {
            self.clearing.push(Step { path: real.into(), action: Action::Remove { expected } });
            return Ok(());
        }
        for child in files::entries(&real)?.keys().map(|name| real.join(name)) {
            if let Some(stat) = Stat::of(&child)? {
                self.clear(child, stat)?;
            }
        }
        self.clearing.push(Step { path: real.into(), action: Action::RemoveDirectory });
        Ok(())
    }

    /// Returns the newest stamp that it placed, if any. After a miss nothing has changed; after an
    /// error the commit is half done, and the sandbox cannot go on. `keep_layer` is for a layer that
    /// a running speculation has mounted, from which files must not vanish.
    pub(crate) fn apply(
        self,
        record: &Record,
        keep_layer: bool,
    ) -> io::Result<Result<Option<Stamp>, Miss>> {
        let (layout, layer) = (&record.base.layout, &record.layer);
        let restamping = Restamping::new(record, &self.moved, self.restamp_after);
        let staging = layout.scratch.join("staged");
        // A store on a tmpfs would not outlive a crash.
        let is_durable = !layout.in_place || layout.store_is_on_scratch()?;
        let staging = (keep_layer || !is_durable).then_some(staging.as_path());
        let steps = match self.stage(record, &restamping, staging) {
            Ok(steps) => steps,
            Err(error) => return Ok(Err(error.into())),
        };
        // Other programs have gone on since the verification.
        if layout.in_place
            && let Err(miss) = verify::check_outsiders(record)
                .and_then(|()| verify::check_workspace(record))
                .and_then(|()| check_unedited(&steps))
        {
            return Ok(Err(miss));
        }
        // Only the host's own folders outlive the sandbox.
        let lasting = steps.iter().filter(|step| {
            layout.on_host
                || (layout.in_place && Path::new(&step.path).starts_with(&layout.workspace.real))
        });
        let lasting: Vec<Step> = lasting
            .filter(|step| !Path::new(&step.path).starts_with(&layout.scratch))
            .cloned()
            .collect();
        let is_journalled = !lasting.is_empty();
        if is_journalled && let Err(error) = journal::write(&layout.scratch, lasting) {
            return Ok(Err(error.into()));
        }
        steps.iter().try_for_each(Step::apply)?;
        if is_journalled {
            journal::close(&layout.scratch)?;
        }
        let mut placed = FxHashMap::default();
        for (path, change) in &layer.changes {
            let stat = Stat::of(&layout.real(path))?;
            // An edit that came straight after must not pass for this step's version.
            let is_ours = |now: &Stat| {
                change.stamp().is_none_or(|stamp| restamping.apply(stamp) == now.modified)
            };
            placed.extend(stat.filter(is_ours).map(|stat| (path.clone(), stat)));
        }
        let _ = layer.placed.set(placed);
        let newest = stamps::own_stamps(layer).last().map(|&stamp| restamping.apply(stamp));
        Ok(Ok(newest))
    }

    /// Readies each file to be moved in, and lists the steps. The real directories are not touched.
    fn stage(
        &self,
        record: &Record,
        restamping: &Restamping,
        staging: Option<&Path>,
    ) -> io::Result<Vec<Step>> {
        let (base, layer) = (&record.base, &record.layer);
        let (mut steps, mut finishing) = (self.clearing.clone(), Vec::new());
        let mut first_names: FxHashMap<u64, PathBuf> = FxHashMap::default();
        if let Some(staging) = staging {
            let _ = fs::remove_dir_all(staging);
            fs::create_dir(staging)?;
        }
        for (number, (path, change)) in layer.changes.iter().enumerate() {
            let (real, upper) = (base.layout.real(path), layer.upper(base, path));
            let expected = self.standing.get(path).copied();
            let step = |action| Step { path: real.clone().into(), action };
            match change {
                Change::Removed => {}
                Change::File(stat) if first_names.contains_key(&stat.inode) => {
                    if staging.is_none() {
                        fs::remove_file(&upper)?;
                    }
                    steps.push(step(Action::Link {
                        first: first_names[&stat.inode].clone().into(),
                        expected,
                    }));
                }
                Change::File(stat) => {
                    let staged =
                        staging.map_or(upper.clone(), |staging| staging.join(number.to_string()));
                    match staging {
                        Some(_) => files::copy_file(&upper, &staged)?,
                        None => files::set_xattrs(&upper, &files::xattrs(&upper)?)?,
                    }
                    if restamping.apply(stat.modified) != stat.modified {
                        files::set_modified(&staged, restamping.apply(stat.modified))?;
                    }
                    first_names.insert(stat.inode, real.clone());
                    steps.push(step(Action::Put { staged: staged.into(), expected }));
                }
                Change::Directory(directory) => {
                    if expected.is_none() {
                        steps.push(step(Action::MakeDirectory));
                    }
                    // Renaming a file in moves its directory's mtime, which writing to it would not.
                    let has_files = || {
                        layer
                            .children(path)
                            .any(|(_, child)| !matches!(child, Change::Directory(_)))
                    };
                    let kept = expected.filter(|_| has_files()).map(|stat| stat.modified);
                    let modified = change.stamp().map(|stamp| restamping.apply(stamp)).or(kept);
                    finishing.extend(modified.map(|stamp| step(Action::SetModified(stamp))));
                    if directory.sets_attributes {
                        finishing.push(step(Action::SetAttributes(
                            directory.stat.shape,
                            files::xattrs(&upper)?,
                        )));
                    }
                }
            }
        }
        steps.extend(finishing.into_iter().rev());
        Ok(steps)
    }
}

/// A last look at the files that are about to be replaced or removed.
fn check_unedited(steps: &[Step]) -> Result<(), Miss> {
    for step in steps {
        if let Action::Remove { expected } | Action::Put { expected: Some(expected), .. } =
            step.action
            && Stat::of(step.path.as_ref())? != Some(expected)
        {
            return Err(Miss::at(Reason::Stale(Aspect::Content), step.path.as_ref()));
        }
    }
    Ok(())
}

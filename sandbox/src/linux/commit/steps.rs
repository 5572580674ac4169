//! Applies the changes that a commit makes to the real directories, once all its files are staged.
//!
//! Each step can be applied twice, so a commit that was cut short is finished by applying all again.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::linux::clock::Stamp;
use crate::linux::files::{self, Context, Shape, Stat, Xattrs};
use crate::{Aspect, Miss, Reason};

#[derive(Default)]
pub(super) struct Steps {
    /// The steps that may need room on the disk. They come first, and each can be undone.
    pub(super) reversible: Vec<Step>,
    /// The remaining steps remove names, or put files under names that exist or have just been
    /// freed.
    pub(super) irreversible: Vec<Step>,
}

/// Paths are `OsString`s because JSON has no form for a path that is not UTF-8.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub(super) path: OsString,
    pub(super) action: Action,
}

/// `expected` is what the commit was planned against. Anything else at the path is this step's own
/// result or someone's newer work, and stays.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Action {
    /// Moves a staged file, or a whole staged directory, into place.
    Put {
        staged: OsString,
        status: Stat,
        expected: Option<Stat>,
    },
    /// Removes a file or an empty directory.
    Remove {
        expected: Stat,
    },
    SetAttributes {
        old: (Shape, Xattrs),
        new: (Shape, Xattrs),
    },
    SetModified {
        old: Stamp,
        new: Stamp,
    },
}

impl Steps {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Step> {
        self.reversible.iter().chain(&self.irreversible)
    }

    /// Applies all steps. After a miss, nothing has changed. After an error, the commit is half
    /// done.
    pub(super) fn apply(&self) -> io::Result<Result<(), Miss>> {
        for (number, step) in self.reversible.iter().enumerate() {
            let miss = match step.apply() {
                Ok(true) => continue,
                Ok(false) => Miss::at(Reason::Stale(Aspect::Lookup), step.path()),
                Err(error) => Miss::of_commit(error),
            };
            self.reversible[..=number].iter().rev().try_for_each(Step::undo)?;
            let mut times =
                self.iter().filter(|step| matches!(step.action, Action::SetModified { .. }));
            times.try_for_each(Step::undo)?;
            return Ok(Err(miss));
        }
        self.irreversible.iter().try_for_each(|step| step.apply().map(drop)).map(Ok)
    }
}

impl Step {
    pub(super) fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// Returns the status that the step expects at its path, and that of the file it puts there.
    pub(super) fn files(&self) -> [Option<Stat>; 2] {
        match self.action {
            Action::Put { status, expected, .. } => [expected, Some(status)],
            Action::Remove { expected } => [Some(expected), None],
            Action::SetAttributes { .. } | Action::SetModified { .. } => [None, None],
        }
    }

    /// Returns false if the path is not as the step expects, and is left alone.
    pub(super) fn apply(&self) -> io::Result<bool> {
        let (path, now) = (self.path(), Stat::of(self.path())?);
        let is_directory = now.is_some_and(|now| now.is_dir());
        let holds = |expected: &Stat| now.is_some_and(|now| now.is_as_planned(expected));
        let done = match &self.action {
            Action::Put { staged, expected, .. }
                if expected.as_ref().map_or(now.is_none(), holds) =>
            {
                fs::rename(staged, path)
            }
            Action::Remove { expected } if !is_directory && holds(expected) => {
                fs::remove_file(path)
            }
            Action::Remove { expected } if is_directory && is_same_inode(now, expected) => {
                fs::remove_dir(path)
            }
            Action::SetAttributes { new: (shape, xattrs), .. } if is_directory => {
                files::set_attributes(path, *shape, xattrs)
            }
            Action::SetModified { new, .. } if is_directory => set_modified_if_ours(path, *new),
            _ => return Ok(false),
        };
        was_applied(done, path)
    }

    fn undo(&self) -> io::Result<()> {
        let path = self.path();
        match &self.action {
            Action::Put { status, .. } if !is_same_inode(Stat::of(path)?, status) => Ok(()),
            Action::Put { status, .. } if status.is_dir() => fs::remove_dir_all(path),
            Action::Put { .. } => fs::remove_file(path),
            Action::SetAttributes { old: (shape, xattrs), .. } => {
                files::set_attributes(path, *shape, xattrs)
            }
            Action::SetModified { old, .. } => set_modified_if_ours(path, *old),
            Action::Remove { .. } => unreachable!("a removal is not among the reversible steps"),
        }
        .context(format_args!("cannot undo the commit of {}", path.display()))
    }

    /// Whether the step has taken effect. The answer is `None` for a step that changes nothing, and
    /// for an mtime, which other steps move too.
    pub(super) fn is_done(&self) -> io::Result<Option<bool>> {
        let now = Stat::of(self.path())?;
        Ok(Some(match &self.action {
            Action::Put { staged, .. } => Stat::of(staged.as_ref())?.is_none(),
            Action::Remove { expected } => !is_same_inode(now, expected),
            Action::SetAttributes { old, new: new @ (shape, xattrs) } if old != new => {
                now.is_some_and(|now| now.shape == *shape) && files::xattrs(self.path())? == *xattrs
            }
            Action::SetAttributes { .. } | Action::SetModified { .. } => return Ok(None),
        }))
    }
}

/// Turns the errors that mean "the path is not as planned" into false.
pub(super) fn was_applied(outcome: io::Result<()>, path: &Path) -> io::Result<bool> {
    use ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory, NotFound};
    match outcome.as_ref().map_err(io::Error::kind) {
        Err(NotFound | AlreadyExists | NotADirectory | DirectoryNotEmpty) => Ok(false),
        _ => outcome.map(|()| true).context(format_args!("cannot commit {}", path.display())),
    }
}

pub(super) fn is_same_inode(now: Option<Stat>, known: &Stat) -> bool {
    now.is_some_and(|now| (now.inode, now.kind()) == (known.inode, known.kind()))
}

/// Sets a directory's mtime where that is permitted. Anyone may write to /tmp, but only its owner
/// may set its mtime.
pub(super) fn set_modified_if_ours(directory: &Path, stamp: Stamp) -> io::Result<()> {
    match files::set_modified(directory, stamp) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        done => done,
    }
}

//! Finishes a commit whose journal is of format 1, which lies in a scratch folder.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::journal::{ADVICE, changed_since, is_direct};
use super::steps::{set_modified_if_ours, was_applied};
use crate::linux::clock::Stamp;
use crate::linux::files::{self, Context, Shape, Stat, Xattrs};

/// The name under which a file is made beside its destination.
const UNFINISHED: &str = ".runahead-unfinished";

#[derive(Deserialize)]
struct Journal {
    steps: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    path: OsString,
    action: Action,
}

#[derive(Deserialize)]
enum Action {
    Remove { expected: Stat },
    RemoveDirectory,
    MakeDirectory,
    Put { staged: OsString, expected: Option<Stat> },
    Link { first: OsString, expected: Option<Stat> },
    SetAttributes(Shape, Xattrs),
    SetModified(Stamp),
}

pub(crate) fn journal_in(scratch: &Path) -> PathBuf {
    scratch.join("journal.json")
}

/// Recovers the commit and returns a report for the user, or `None` if the journal is about another
/// workspace.
pub(crate) fn recover(scratch: &Path, workspace: &Path) -> io::Result<Option<String>> {
    let file = journal_in(scratch);
    let text = fs::read(&file).context(file.display())?;
    let Ok(Journal { steps }) = serde_json::from_slice(&text) else { return Ok(None) };
    if !steps.iter().any(|step| step.path().starts_with(workspace)) {
        return Ok(None);
    }
    let written = Stat::from(&file.metadata()?).changed;
    // The files that the commit placed have mtimes from before its journal.
    let is_by_commit = |path: &Path, stat: &Stat| match stat.is_dir() {
        true => steps.iter().any(|step| step.path().starts_with(path)),
        false => path.ends_with(UNFINISHED) || stat.modified <= written,
    };
    let is_gone = |path: &Path| path.symlink_metadata().is_err();
    let lost = steps.iter().find(|step| match &step.action {
        Action::Put { staged, .. } => is_gone(staged.as_ref()) && is_gone(step.path()),
        _ => false,
    });
    let start = format!("A commit in {} was cut short.", workspace.display());
    let lost = lost.map(|step| step.path().to_owned());
    if let Some(path) = lost.or(changed_since(workspace, written, is_by_commit)?) {
        return Ok(Some(format!("{start} {} has changed since. {ADVICE}", path.display())));
    }
    for step in steps.iter().filter(|step| is_direct(step.path())) {
        was_applied(step.apply(), step.path())?;
    }
    Ok(Some(format!("{start} It is finished now.")))
}

impl Step {
    fn path(&self) -> &Path {
        self.path.as_ref()
    }

    fn apply(&self) -> io::Result<()> {
        let (path, now) = (self.path(), Stat::of(self.path())?);
        let (new, is_directory) =
            (path.with_file_name(UNFINISHED), now.is_some_and(|now| now.is_dir()));
        let _ = fs::remove_file(&new);
        match &self.action {
            Action::Remove { expected } if now == Some(*expected) => fs::remove_file(path),
            Action::RemoveDirectory => fs::remove_dir(path),
            Action::MakeDirectory => fs::create_dir(path),
            Action::Put { staged, expected } if now == *expected => {
                files::copy_file(staged.as_ref(), &new).and_then(|()| fs::rename(&new, path))
            }
            Action::Link { first, expected } if now == *expected => {
                fs::hard_link(first, &new).and_then(|()| fs::rename(&new, path))
            }
            Action::SetAttributes(shape, xattrs) if is_directory => {
                files::set_attributes(path, *shape, xattrs)
            }
            Action::SetModified(stamp) if is_directory => set_modified_if_ours(path, *stamp),
            _ => Ok(()),
        }
    }
}

//! The steps of a commit. Each can be done twice, so a commit that was cut short is finished by
//! doing them all again.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::clock::Stamp;
use crate::files::{self, Context, Shape, Stat, Xattrs};

const FORMAT: u32 = 1;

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
    Remove {
        expected: Stat,
    },
    RemoveDirectory,
    MakeDirectory,
    /// Moves a staged file in.
    Put {
        staged: OsString,
        expected: Option<Stat>,
    },
    /// Gives a file that an earlier step put in place another name.
    Link {
        first: OsString,
        expected: Option<Stat>,
    },
    SetAttributes(Shape, Xattrs),
    SetModified(Stamp),
}

#[derive(Serialize, Deserialize)]
struct Journal {
    format: u32,
    steps: Vec<Step>,
}

impl Step {
    pub(super) fn apply(&self) -> io::Result<()> {
        let path = Path::new(&self.path);
        let is = |expected: Option<Stat>| Stat::of(path).map(|now| now == expected);
        let is_directory = || Stat::of(path).map(|now| now.is_some_and(|it| it.is_dir()));
        let done = match &self.action {
            Action::Remove { expected } if is(Some(*expected))? => fs::remove_file(path),
            Action::RemoveDirectory => fs::remove_dir(path),
            Action::MakeDirectory => fs::create_dir(path),
            Action::Put { staged, expected } if is(*expected)? => match fs::rename(staged, path) {
                Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                    replace(path, |new| files::copy_file(staged.as_ref(), new))
                        .and_then(|()| fs::remove_file(staged))
                }
                done => done,
            },
            Action::Link { first, expected } if is(*expected)? => {
                replace(path, |new| fs::hard_link(first, new))
            }
            Action::SetAttributes(shape, xattrs) if is_directory()? => {
                files::set_attributes(path, *shape, xattrs)
            }
            Action::SetModified(stamp) if is_directory()? => {
                match files::set_modified(path, *stamp) {
                    // Anyone may write to /tmp, but only its owner may set its mtime.
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
                    done => done,
                }
            }
            _ => Ok(()),
        };
        use ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory, NotFound};
        match done {
            Err(error)
                if matches!(
                    error.kind(),
                    NotFound | AlreadyExists | NotADirectory | DirectoryNotEmpty
                ) =>
            {
                Ok(())
            }
            done => done.context(format_args!("cannot commit {}", path.display())),
        }
    }
}

/// Makes a file beside `path` and renames it over, so that nobody sees half of it.
fn replace(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let new = unfinished(path);
    let _ = fs::remove_file(&new);
    make(&new).and_then(|()| fs::rename(&new, path)).inspect_err(|_| drop(fs::remove_file(&new)))
}

fn unfinished(path: &Path) -> PathBuf {
    path.with_file_name(".runahead-unfinished")
}

fn file_in(scratch: &Path) -> PathBuf {
    scratch.join("journal.json")
}

/// Once this returns, the commit has happened as far as a later start is concerned.
pub(super) fn write(scratch: &Path, steps: Vec<Step>) -> io::Result<()> {
    let text = serde_json::to_vec(&Journal { format: FORMAT, steps })?;
    replace(&file_in(scratch), |new| fs::write(new, text))
}

pub(super) fn close(scratch: &Path) -> io::Result<()> {
    fs::remove_file(file_in(scratch))
}

pub(crate) fn is_pending(scratch: &Path) -> bool {
    file_in(scratch).exists()
}

/// Finishes the commit that a dead supervisor left in its scratch folder, if any.
pub(crate) fn recover(scratch: &Path) -> io::Result<()> {
    let file = file_in(scratch);
    let text = match fs::read(&file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        text => text.context(file.display())?,
    };
    let journal: Journal = serde_json::from_slice(&text).context(file.display())?;
    if journal.format != FORMAT {
        return Err(io::Error::other(format!(
            "{}: a newer runahead must finish this commit",
            file.display()
        )));
    }
    // A directory that was cleared may be a symlink by now, and no step must reach through that.
    let is_direct = |step: &&Step| {
        let directory = Path::new(&step.path).parent();
        directory.is_some_and(|it| it.canonicalize().is_ok_and(|real| real == it))
    };
    for step in journal.steps.iter().filter(is_direct) {
        if matches!(step.action, Action::Put { .. } | Action::Link { .. }) {
            let _ = fs::remove_file(unfinished(step.path.as_ref()));
        }
    }
    journal.steps.iter().filter(is_direct).try_for_each(Step::apply)?;
    close(scratch)
}

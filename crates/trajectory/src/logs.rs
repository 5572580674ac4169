//! Reads the logs that a list of paths stands for, and tells at once what is wrong with any of them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::{ReadError, Trajectory, find_files, read_log};

/// Takes a line for the user about something that did not stop the work.
pub type Warn<'a> = &'a (dyn Fn(String) + Sync);

/// No file of the given paths held a run.
#[derive(Debug, thiserror::Error)]
#[error("no usable run in {0}")]
pub struct NoUsableRun(String);

/// Log files, with a record of those that had to be skipped.
pub struct Logs<'a> {
    paths: &'a [PathBuf],
    pub files: Vec<PathBuf>,
    warn: Warn<'a>,
    skipped: Mutex<Vec<(PathBuf, String)>>,
    hide_approvals: AtomicBool,
}

impl<'a> Logs<'a> {
    /// Lists the files of `paths`, each of which is a file or a folder.
    pub fn find(paths: &'a [PathBuf], warn: Warn<'a>) -> Self {
        let (files, skipped, hide_approvals) = Default::default();
        let mut logs = Self { paths, files, warn, skipped, hide_approvals };
        // A file that is named twice must not count twice.
        let mut seen = HashSet::new();
        for path in paths {
            let files = find_files(path).inspect_err(|error| logs.skip(path, error));
            let is_new = |file: &PathBuf| seen.insert(file.canonicalize().unwrap_or(file.clone()));
            logs.files.extend(files.into_iter().flatten().filter(is_new));
        }
        logs
    }

    /// Reads all runs into memory. It is an error if there are paths and none of them holds a run.
    pub fn read_all(&self) -> Result<Vec<Trajectory>, NoUsableRun> {
        let runs = Vec::from_iter(self.files.iter().flat_map(|file| self.read(file)));
        if runs.is_empty() && !self.paths.is_empty() { Err(self.unusable()) } else { Ok(runs) }
    }

    /// Returns the runs of a file, or none if it has to be skipped.
    pub fn read(&self, file: &Path) -> Vec<Trajectory> {
        let mut runs = Vec::new();
        if self.read_each(file, |run| runs.push(run)) { runs } else { Vec::new() }
    }

    /// Returns false for a file that has to be skipped, whatever `each` was given of it.
    pub fn read_each(&self, file: &Path, each: impl FnMut(Trajectory)) -> bool {
        let log = read_log(file, each).inspect(|log| {
            self.hide_approvals.fetch_or(matches!(log.format, "claude-code" | "codex"), Relaxed);
            log.warnings.iter().for_each(|warning| (self.warn)(format!("warning: {warning}")));
        });
        log.inspect_err(|error| self.skip(file, error)).is_ok()
    }

    /// Returns whether some log is of an agent that asks before a call, and does not log that wait.
    pub fn hide_approvals(&self) -> bool {
        self.hide_approvals.load(Relaxed)
    }

    /// Returns each path that could not be read, with a message that names it and the cause.
    pub fn skipped(&self) -> Vec<(PathBuf, String)> {
        self.skipped.lock().expect("no holder panics").clone()
    }

    /// Returns the error for logs that gave no run.
    pub fn unusable(&self) -> NoUsableRun {
        let names = Vec::from_iter(self.paths.iter().map(|path| path.display().to_string()));
        NoUsableRun(names.join(", "))
    }

    fn skip(&self, path: &Path, error: &ReadError) {
        (self.warn)(format!("skipped {error}"));
        self.skipped.lock().expect("no holder panics").push((path.into(), error.to_string()));
    }
}

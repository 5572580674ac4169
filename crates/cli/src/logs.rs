//! The logs that paths on the command line stand for. Whatever is wrong with one is told at once.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use runahead_replay::Corpus;
use runahead_trajectory::{ReadError, Trajectory, find_files, read_log};

use crate::Status;
use crate::text::warn;

pub(crate) struct Logs<'a> {
    paths: &'a [PathBuf],
    pub(crate) files: Vec<PathBuf>,
    skipped: Mutex<Vec<(PathBuf, String)>>,
    hide_approvals: AtomicBool,
}

impl<'a> Logs<'a> {
    pub(crate) fn find(paths: &'a [PathBuf]) -> Self {
        let mut logs = Self {
            paths,
            files: Vec::new(),
            skipped: Mutex::default(),
            hide_approvals: false.into(),
        };
        // A file that is named twice must not count twice.
        let mut seen = HashSet::new();
        for path in paths {
            let files = find_files(path).inspect_err(|it| logs.skip(path, it)).unwrap_or_default();
            let is_new = |file: &PathBuf| seen.insert(file.canonicalize().unwrap_or(file.clone()));
            logs.files.extend(files.into_iter().filter(is_new));
        }
        logs
    }

    /// Nothing, for a file that has to be skipped.
    pub(crate) fn read(&self, file: &Path) -> Vec<Trajectory> {
        let mut runs = Vec::new();
        if self.read_each(file, |run| runs.push(run)) { runs } else { Vec::new() }
    }

    /// Returns false for a file that has to be skipped, whatever `each` was given of it.
    fn read_each(&self, file: &Path, each: impl FnMut(Trajectory)) -> bool {
        let log = read_log(file, each).inspect(|log| {
            self.hide_approvals.fetch_or(matches!(log.format, "claude-code" | "codex"), Relaxed);
            log.warnings.iter().for_each(|warning| warn(format_args!("warning: {warning}")));
        });
        log.inspect_err(|error| self.skip(file, error)).is_ok()
    }

    /// Whether some log is of an agent that asks before a call, and does not log that.
    pub(crate) fn hide_approvals(&self) -> bool {
        self.hide_approvals.load(Relaxed)
    }

    pub(crate) fn status(&self) -> Status {
        let skipped = self.skipped.lock().expect("no holder panics");
        if skipped.is_empty() { Status::Done } else { Status::Flawed }
    }

    /// The error for logs that gave no run.
    pub(crate) fn unusable(&self) -> String {
        let names = Vec::from_iter(self.paths.iter().map(|path| path.display().to_string()));
        format!("no usable run in {}", names.join(", "))
    }

    fn skip(&self, path: &Path, error: &ReadError) {
        warn(format_args!("skipped {error}"));
        self.skipped.lock().expect("no holder panics").push((path.into(), error.to_string()));
    }
}

pub(crate) fn corpus(paths: &[PathBuf], skip_cut_off: bool) -> Result<Corpus> {
    let (logs, mut corpus) = (Logs::find(paths), Corpus::default());
    for file in &logs.files {
        corpus.add(file, |each| logs.read_each(file, each))?;
    }
    if skip_cut_off && let count @ 1.. = corpus.leave_out_cut_off() {
        warn(format_args!("left out {count} runs that ended at a limit"));
    }
    ensure!(!corpus.recordings.is_empty(), logs.unusable());
    corpus.skipped = logs.skipped.into_inner().expect("no holder panics");
    Ok(corpus)
}

/// The runs to learn from, all in memory. There may be no paths.
pub(crate) fn training(paths: &[PathBuf]) -> Result<Vec<Trajectory>> {
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    Ok(corpus(paths, false)?.runs().collect::<Result<_, _>>()?)
}

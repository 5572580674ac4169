//! Writes a run folder. A run's files appear together, or not at all.

mod lines;
mod reopen;
mod unfinished;

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use runahead_analysis::{Line, Note, Record, Setup, Summary, Tally};
use runahead_report::Table;
use runahead_trajectory::{Trajectory, to_atif_text};

pub(crate) use lines::Lines;
use lines::{LOG, write_line};
pub(crate) use unfinished::Unfinished;

/// The name of whatever is being written, until it is whole.
const UNFINISHED: &str = ".unfinished";

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FolderError {
    path: PathBuf,
    cause: String,
}

pub(crate) fn at<E: Display>(path: &Path) -> impl Fn(E) -> FolderError {
    move |cause| FolderError { path: path.to_owned(), cause: cause.to_string() }
}

/// Refuses a folder that holds anything.
pub fn create_empty(path: &Path) -> Result<(), FolderError> {
    fs::create_dir_all(path).map_err(at(path))?;
    match fs::read_dir(path).map_err(at(path))?.next() {
        Some(_) => {
            Err(at(path)("the folder is not empty; name a new one with --out, or remove it first"))
        }
        None => Ok(()),
    }
}

pub struct RunFolder {
    path: PathBuf,
    log: File,
    tally: Tally,
    setup: Setup,
    /// Keeps a second writer out.
    _lock: File,
}

impl RunFolder {
    pub fn create(path: &Path, setup: Setup) -> Result<Self, FolderError> {
        create_empty(path)?;
        let (lock, log) = (lock(path)?, path.join(LOG));
        Self::start(path, setup, File::create_new(&log).map_err(at(&log))?, lock)
    }

    /// `log` is empty.
    fn start(path: &Path, setup: Setup, log: File, _lock: File) -> Result<Self, FolderError> {
        fs::create_dir_all(path.join("tasks")).map_err(at(path))?;
        let record = Record::Note(Note::Settings(setup.clone().into()));
        let mut folder = Self { path: path.to_owned(), log, tally: Tally::default(), setup, _lock };
        folder.append(&[Line { run: String::new(), record }])?;
        Ok(folder)
    }

    pub fn append(&mut self, lines: &[Line]) -> Result<(), FolderError> {
        let mut text = Vec::new();
        lines.iter().for_each(|line| write_line(&mut text, line));
        self.write(&text)?;
        lines.iter().for_each(|line| self.tally.add(line));
        Ok(())
    }

    /// Writes or replaces the trajectory of a run whose lines are appended as they come.
    pub fn store(&self, id: &str, trajectory: &Trajectory) -> Result<(), FolderError> {
        let folder = self.run_path(id);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        write_whole(&folder.join("trajectory.json"), &to_atif_text(trajectory))
    }

    /// summary.json comes last: a folder that has one is complete.
    pub fn finish(self) -> Result<Summary, FolderError> {
        let summary = Summary::new(self.setup, &self.tally.rows, self.tally.failures);
        write_whole(&self.path.join("tasks.csv"), &Table::of_runs(&self.tally.rows).to_csv())?;
        let text = format!("{:#}\n", serde_json::json!(summary));
        write_whole(&self.path.join("summary.json"), &text)?;
        Ok(summary)
    }

    /// Removes a folder that holds only copies.
    pub(crate) fn discard(self) {
        let _ = fs::remove_dir_all(self.path.join("tasks"));
        let _ = fs::remove_file(self.path.join(LOG)).and_then(|()| fs::remove_dir(&self.path));
    }

    pub(crate) fn finished_runs(&self) -> HashSet<String> {
        self.tally.rows.iter().map(|row| row.id.clone()).collect()
    }

    /// `run` is empty for an input that gave no run.
    pub(crate) fn note_failure(
        &mut self,
        run: &str,
        source: &Path,
        cause: &str,
    ) -> Result<(), FolderError> {
        let note = Note::Failure { source: source.display().to_string(), cause: cause.into() };
        self.append(&[Line { run: run.into(), record: Record::Note(note) }])
    }

    /// Takes over one run, or one failure, of another folder.
    pub(crate) fn copy_run(&mut self, from: &Path, lines: &[Line]) -> Result<(), FolderError> {
        if let Some(Line { run, record: Record::Note(Note::End { .. }) }) = lines.last() {
            let is_a_name = Path::new(run).file_name().is_some_and(|it| it == &run[..]);
            let (source, target) = (from.join("tasks").join(run), self.run_path(run));
            if !is_a_name || target.exists() {
                return Err(at(&source)("the run's id is doubled, or is no name"));
            }
            copy_files(&source, &target).map_err(at(&source))?;
        }
        self.append(lines)
    }

    fn run_path(&self, id: &str) -> PathBuf {
        self.path.join("tasks").join(id)
    }

    fn write(&mut self, lines: &[u8]) -> Result<(), FolderError> {
        self.log.write_all(lines).map_err(|error| at(&self.path.join(LOG))(error))
    }
}

fn lock(folder: &Path) -> Result<File, FolderError> {
    let lock = File::open(folder).map_err(at(folder))?;
    // Some network filesystems lock no folder.
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(at(folder)("another runahead is writing it")),
        _ => Ok(lock),
    }
}

fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
    if !from.join("workspace").exists() {
        fs::create_dir(to)?;
        return fs::copy(from.join("trajectory.json"), to.join("trajectory.json")).map(drop);
    }
    // A kept workspace has links, owners and stamps.
    let status = std::process::Command::new("cp").args(["-aT", "--"]).args([from, to]).status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other("cp failed")) }
}

fn write_whole(path: &Path, text: &str) -> Result<(), FolderError> {
    let unfinished = path.with_file_name(UNFINISHED);
    fs::write(&unfinished, text).and_then(|()| fs::rename(&unfinished, path)).map_err(at(path))
}

//! Writes a run folder. A run's files appear together, or not at all.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use runahead_analysis::{Line, Note, Record, Setup, Summary, Tally};
use runahead_engine::{Event, Failure, Timed};
use runahead_report::Table;
use runahead_trajectory::{Trajectory, to_atif};

use crate::recount::read_lines;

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
}

/// The files of the run in progress. They are removed unless the folder adopts them.
pub(crate) struct Draft {
    id: String,
    path: PathBuf,
    log: BufWriter<File>,
    lines: Vec<Line>,
}

impl RunFolder {
    pub fn create(path: &Path, setup: Setup) -> Result<Self, FolderError> {
        create_empty(path)?;
        let log_path = path.join("audit.jsonl");
        let log = File::create_new(&log_path).map_err(at(&log_path))?;
        fs::create_dir(path.join("tasks")).map_err(at(path))?;
        let mut folder =
            Self { path: path.to_owned(), log, tally: Tally::default(), setup: setup.clone() };
        folder.append(&[Line {
            run: String::new(),
            record: Record::Note(Note::Settings(setup.into())),
        }])?;
        Ok(folder)
    }

    /// Takes up a folder again, with those lines of its log that are whole and that `keeps` chooses.
    pub fn reopen(
        path: &Path,
        setup: Setup,
        mut keeps: impl FnMut(&Line) -> bool,
    ) -> Result<Self, FolderError> {
        let (mut tally, mut text) = (Tally::default(), Vec::new());
        let settings =
            Line { run: String::new(), record: Record::Note(Note::Settings(setup.clone().into())) };
        let mut keep = |line: &Line| {
            tally.add(line);
            write_line(&mut text, line).expect("memory takes any write");
        };
        keep(&settings);
        read_lines(path, |line| {
            if !matches!(line.record, Record::Note(Note::Settings(_))) && keeps(line) {
                keep(line);
            }
        })?;
        let _ = fs::remove_file(path.join("summary.json"));
        let _ = fs::remove_dir_all(path.join(".unfinished"));
        let log_path = path.join("audit.jsonl");
        write_whole(&log_path, &text)?;
        let log = File::options().append(true).open(&log_path).map_err(at(&log_path))?;
        Ok(Self { path: path.to_owned(), log, tally, setup })
    }

    /// Writes or replaces the trajectory of a run whose lines are appended as they come.
    pub fn store(&self, id: &str, trajectory: &Trajectory) -> Result<(), FolderError> {
        let folder = self.path.join("tasks").join(id);
        fs::create_dir_all(&folder).map_err(at(&folder))?;
        write_whole(
            &folder.join("trajectory.json"),
            format!("{:#}\n", to_atif(trajectory)).as_bytes(),
        )
    }

    pub(crate) fn draft(&self, id: &str) -> Result<Draft, FolderError> {
        let path = self.path.join(".unfinished");
        fs::create_dir(&path).map_err(at(&path))?;
        let log = File::create(path.join("audit.jsonl")).map_err(at(&path))?;
        Ok(Draft { id: id.into(), path, log: BufWriter::new(log), lines: Vec::new() })
    }

    pub(crate) fn adopt(
        &mut self,
        draft: Draft,
        trajectory: &Trajectory,
    ) -> Result<(), FolderError> {
        let file = draft.path.join("trajectory.json");
        fs::write(&file, format!("{:#}\n", to_atif(trajectory))).map_err(at(&file))?;
        fs::remove_file(draft.path.join("audit.jsonl")).map_err(at(&draft.path))?;
        let target = self.path.join("tasks").join(&draft.id);
        fs::rename(&draft.path, &target).map_err(at(&target))?;
        self.append(&draft.lines)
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

    /// summary.json comes last: a folder that has one is complete.
    pub fn finish(self) -> Result<Summary, FolderError> {
        let summary = Summary::new(self.setup, &self.tally.rows, self.tally.failures);
        let table = Table::of_runs(&self.tally.rows).to_csv();
        write_whole(&self.path.join("tasks.csv"), table.as_bytes())?;
        write_whole(
            &self.path.join("summary.json"),
            format!("{:#}\n", serde_json::json!(summary)).as_bytes(),
        )?;
        Ok(summary)
    }

    pub fn append(&mut self, lines: &[Line]) -> Result<(), FolderError> {
        let mut text = Vec::new();
        let written = lines.iter().try_for_each(|line| write_line(&mut text, line));
        written
            .and_then(|()| self.log.write_all(&text))
            .map_err(at(&self.path.join("audit.jsonl")))?;
        lines.iter().for_each(|line| self.tally.add(line));
        Ok(())
    }
}

impl Draft {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn log(&mut self, record: Record) -> Result<(), Failure> {
        // A decision is in the file before its commit takes effect.
        let is_decision =
            matches!(record, Record::Engine(Timed { event: Event::Accept { .. }, .. }));
        let line = Line { run: self.id.clone(), record };
        let written = write_line(&mut self.log, &line)
            .and_then(|()| if is_decision { self.log.flush() } else { Ok(()) });
        self.lines.push(line);
        written.map_err(|error| Failure::new(at(&self.path)(error)))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn write_line(mut to: impl Write, line: &Line) -> std::io::Result<()> {
    serde_json::to_writer(&mut to, line)?;
    to.write_all(b"\n")
}

fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), FolderError> {
    let unfinished = path.with_file_name(".unfinished");
    fs::write(&unfinished, bytes).and_then(|()| fs::rename(&unfinished, path)).map_err(at(path))
}

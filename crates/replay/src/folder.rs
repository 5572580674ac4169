//! Writes a run folder. A run's files appear together, or not at all.

use std::collections::HashSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use runahead_analysis::{Line, Note, Record, Setup, Summary, Tally};
use runahead_engine::{Event, Failure, Timed};
use runahead_report::Table;
use runahead_trajectory::{Trajectory, to_atif};

use crate::recount::{differences, read_lines, recount};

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
        let _lock = lock(path)?;
        let log_path = path.join("audit.jsonl");
        let log = File::create_new(&log_path).map_err(at(&log_path))?;
        fs::create_dir(path.join("tasks")).map_err(at(path))?;
        let mut folder = Self {
            path: path.to_owned(),
            log,
            tally: Tally::default(),
            setup: setup.clone(),
            _lock,
        };
        folder.append(&[Line {
            run: String::new(),
            record: Record::Note(Note::Settings(setup.into())),
        }])?;
        Ok(folder)
    }

    /// Keeps the runs that an earlier replay with the same settings has finished, if there was one.
    pub fn resume(path: &Path, setup: Setup) -> Result<Self, FolderError> {
        if !path.join("audit.jsonl").metadata().is_ok_and(|it| it.len() > 0) {
            // A crash may have come before the first line.
            let _ = (fs::remove_file(path.join("audit.jsonl")), fs::remove_dir(path.join("tasks")));
            return Self::create(path, setup);
        }
        let earlier = recount(path, |_| {})?;
        let setup = Setup { jobs: earlier.summary.setup.jobs, ..setup };
        if let Some(names) = differences(&earlier.summary.setup, &setup) {
            return Err(at(path)(format!("its replay differs from this one in {names}")));
        }
        let is_there = |id: &String| path.join("tasks").join(id).is_dir();
        let whole =
            HashSet::<_>::from_iter(earlier.rows.into_iter().map(|it| it.id).filter(is_there));
        let folder = Self::reopen(path, setup, |line| whole.contains(&line.run))?;
        for entry in fs::read_dir(path.join("tasks")).map_err(at(path))?.flatten() {
            if !whole.contains(&*entry.file_name().to_string_lossy()) {
                fs::remove_dir_all(entry.path()).map_err(at(&entry.path()))?;
            }
        }
        Ok(folder)
    }

    pub(crate) fn finished_runs(&self) -> HashSet<String> {
        self.tally.rows.iter().map(|row| row.id.clone()).collect()
    }

    /// Takes over one run, or one failure, of another folder.
    pub(crate) fn copy_run(&mut self, from: &Path, lines: &[Line]) -> Result<(), FolderError> {
        if let Some(Line { run, record: Record::Note(Note::End { .. }) }) = lines.last() {
            let is_a_name = Path::new(run).file_name().is_some_and(|it| it == &run[..]);
            let (source, target) =
                (from.join("tasks").join(run), self.path.join("tasks").join(run));
            let copy = || match is_a_name && !target.exists() {
                false => Err(std::io::Error::other("the run's id is doubled, or is no name")),
                // A kept workspace has links, owners and stamps.
                true if source.join("workspace").exists() => copy_tree(&source, &target),
                true => fs::create_dir(&target)
                    .and_then(|()| {
                        fs::copy(source.join("trajectory.json"), target.join("trajectory.json"))
                    })
                    .map(drop),
            };
            copy().map_err(at(&source))?;
        }
        self.append(lines)
    }

    /// Takes up a folder again, with those lines of its log that are whole and that `keeps` chooses.
    pub fn reopen(
        path: &Path,
        setup: Setup,
        mut keeps: impl FnMut(&Line) -> bool,
    ) -> Result<Self, FolderError> {
        let _lock = lock(path)?;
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
        let _ = ["summary.json", "tasks.csv"].map(|name| fs::remove_file(path.join(name)));
        let unfinished = path.join(".unfinished");
        let _ = fs::remove_dir_all(&unfinished).or_else(|_| fs::remove_file(&unfinished));
        fs::create_dir_all(path.join("tasks")).map_err(at(path))?;
        let log_path = path.join("audit.jsonl");
        write_whole(&log_path, &text)?;
        let log = File::options().append(true).open(&log_path).map_err(at(&log_path))?;
        Ok(Self { path: path.to_owned(), log, tally, setup, _lock })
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

fn lock(folder: &Path) -> Result<File, FolderError> {
    let lock = File::open(folder).map_err(at(folder))?;
    // Some network filesystems lock no folder.
    match lock.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Err(at(folder)("another runahead is writing it")),
        _ => Ok(lock),
    }
}

fn copy_tree(from: &Path, to: &Path) -> std::io::Result<()> {
    let status = std::process::Command::new("cp").args(["-aT", "--"]).args([from, to]).status()?;
    if status.success() { Ok(()) } else { Err(std::io::Error::other("cp failed")) }
}

fn write_line(mut to: impl Write, line: &Line) -> std::io::Result<()> {
    serde_json::to_writer(&mut to, line)?;
    to.write_all(b"\n")
}

fn write_whole(path: &Path, bytes: &[u8]) -> Result<(), FolderError> {
    let unfinished = path.with_file_name(".unfinished");
    fs::write(&unfinished, bytes).and_then(|()| fs::rename(&unfinished, path)).map_err(at(path))
}

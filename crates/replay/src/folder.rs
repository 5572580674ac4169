//! Writes and reads a run folder. A run's files appear together, or not at all.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use runahead_analysis::{FORMAT, Line, Note, Record, Row, Setup, Summary, Tally};
use runahead_engine::{Event, Failure, Timed};
use runahead_trajectory::{Trajectory, to_atif};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct FolderError {
    path: PathBuf,
    cause: String,
}

fn at<E: Display>(path: &Path) -> impl Fn(E) -> FolderError {
    move |cause| FolderError { path: path.to_owned(), cause: cause.to_string() }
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
    /// Refuses a folder that holds anything.
    pub fn create(path: &Path, setup: Setup) -> Result<Self, FolderError> {
        fs::create_dir_all(path).map_err(at(path))?;
        if fs::read_dir(path).map_err(at(path))?.next().is_some() {
            return Err(at(path)(
                "the folder is not empty; name a new one with --out, or remove it first",
            ));
        }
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
    pub(crate) fn finish(self) -> Result<Summary, FolderError> {
        let summary = Summary::new(self.setup, &self.tally.rows, self.tally.failures);
        let table = self.path.join("tasks.csv");
        write_whole(&table, &tasks_csv(&self.tally.rows).map_err(at(&table))?)?;
        write_whole(
            &self.path.join("summary.json"),
            format!("{:#}\n", serde_json::json!(summary)).as_bytes(),
        )?;
        Ok(summary)
    }

    fn append(&mut self, lines: &[Line]) -> Result<(), FolderError> {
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

fn tasks_csv(rows: &[Row]) -> Result<Vec<u8>, csv::Error> {
    type Column = (&'static str, fn(&Row) -> String);
    fn or_blank(value: Option<impl ToString>) -> String {
        value.map(|it| it.to_string()).unwrap_or_default()
    }
    /// A spreadsheet would run text that starts like a formula.
    fn text(value: &str) -> String {
        if value.starts_with(['=', '+', '-', '@', '\t', '\r']) {
            format!("'{value}")
        } else {
            value.into()
        }
    }
    let columns: &[Column] = &[
        ("id", |row| row.id.clone()),
        ("source", |row| text(&row.identity.source)),
        ("model", |row| or_blank(row.identity.model.as_deref().map(text))),
        ("domain", |row| or_blank(row.identity.domain.as_deref().map(text))),
        ("task", |row| text(&row.identity.task)),
        ("trial", |row| or_blank(row.identity.trial)),
        ("success", |row| or_blank(row.identity.success)),
        ("fold", |row| or_blank(row.identity.fold)),
        ("turns", |row| row.counts.turns.to_string()),
        ("calls", |row| row.counts.calls.to_string()),
        ("calls_reused", |row| row.counts.calls_reused.to_string()),
        ("serial_seconds", |row| format!("{:.6}", row.measures.serial_seconds)),
        ("speculative_seconds", |row| format!("{:.6}", row.measures.speculative_seconds)),
        ("speedup", |row| {
            format!("{:.4}", row.measures.serial_seconds / row.measures.speculative_seconds)
        }),
        ("actor_requests", |row| row.counts.actor_requests.to_string()),
        ("tool_seconds", |row| format!("{:.6}", row.measures.tool_seconds)),
        ("tool_seconds_hidden", |row| {
            format!("{:.6}", row.measures.tool_seconds - row.counts.tool_wait_seconds)
        }),
        ("results_recorded", |row| row.measures.results_recorded.to_string()),
        ("results_matching", |row| row.measures.results_matching.to_string()),
        ("audited", |row| row.counts.audited.to_string()),
        ("noise", |row| row.counts.noise.to_string()),
        ("false_accepts", |row| row.counts.false_accepts.to_string()),
        ("unaudited", |row| row.counts.unaudited.to_string()),
        ("diverged", |row| row.counts.diverged.to_string()),
    ];
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(columns.iter().map(|column| column.0))?;
    rows.iter()
        .try_for_each(|row| table.write_record(columns.iter().map(|column| column.1(row))))?;
    table.into_inner().map_err(|error| error.into_error().into())
}

/// Counts a folder's audit log afresh, showing each line to `inspect`.
pub fn read_log(
    folder: &Path,
    mut inspect: impl FnMut(&Line),
) -> Result<(Setup, Tally), FolderError> {
    let path = folder.join("audit.jsonl");
    let mut tally = Tally::default();
    for (index, text) in BufReader::new(File::open(&path).map_err(at(&path))?).lines().enumerate() {
        let text = text.map_err(at(&path))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        if index == 0
            && serde_json::from_str::<serde_json::Value>(text)
                .is_ok_and(|it| it["format"].as_u64() > Some(FORMAT.into()))
        {
            return Err(at(&path)("it was written by a newer runahead"));
        }
        if !text.is_empty() {
            let line = serde_json::from_str(text).map_err(|error| {
                let fault = if error.is_eof() { "is cut short" } else { "is no audit record" };
                at(&path)(format!("line {} {fault}", index + 1))
            })?;
            inspect(&line);
            tally.add(&line);
        }
    }
    if let Some(run) = tally.unfinished().next() {
        return Err(at(&path)(format!("it is cut short: run {run} has no end")));
    }
    let setup = tally.setup.take().ok_or_else(|| at(&path)("it has no line with the settings"))?;
    Ok((setup, tally))
}

/// `None` for a replay that was interrupted.
pub fn read_summary(folder: &Path) -> Result<Option<Summary>, FolderError> {
    let path = folder.join("summary.json");
    let text = path.exists().then(|| fs::read_to_string(&path)).transpose().map_err(at(&path))?;
    text.map(|text| serde_json::from_str(text.trim_start_matches('\u{feff}')))
        .transpose()
        .map_err(at(&path))
}

//! From a file or a text to trajectories, whatever the format.

use std::path::Path;

use crate::error::{Cause, MAX_BYTES};
use crate::formats::Intake;
use crate::load::Contents;
use crate::records::visit_records;
use crate::{ReadError, Trajectory, task};

/// What a file held.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Log {
    /// The format's name in docs/formats.md, such as `claude-code`.
    pub format: &'static str,
    /// At least one, and each has a turn of the model.
    pub trajectories: Vec<Trajectory>,
    /// What was left out. Each warning names the file.
    pub warnings: Vec<String>,
}

/// Reads a log, gzipped or not. The format is recognised from the content.
pub fn read_log(path: &Path) -> Result<Log, ReadError> {
    Contents::of(path)
        .and_then(|contents| parse(contents.text()?, path, contents.is_cut_off))
        .map_err(|cause| cause.in_file(path.display()))
}

/// Like [`read_log`], for the runs alone.
pub fn read_file(path: &Path) -> Result<Vec<Trajectory>, ReadError> {
    read_log(path).map(|log| log.trajectories)
}

/// Like [`read_file`], for a log in memory. `name` stands for the file's name.
pub fn read_str(text: &str, name: &str) -> Result<Vec<Trajectory>, ReadError> {
    let log = parse(text, Path::new(name), false).map_err(|cause| cause.in_file(name))?;
    Ok(log.trajectories)
}

fn parse(text: &str, path: &Path, is_cut_off: bool) -> Result<Log, Cause> {
    if text.len() as u64 > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    let stem = task::stem(path);
    let mut intake = Intake::new(&stem);
    let cut_line = visit_records(text, |record| intake.add(record))?;
    let mut warnings = Vec::new();
    let mut warn = |problem: &str| warnings.push(format!("{}: {problem}", path.display()));
    if let Some(line) = cut_line {
        warn(&format!("cut off in line {line}; read up to there"));
    } else if is_cut_off {
        warn("cut off before the end of the gzip stream; read up to there");
    }
    if intake.has_unreadable_times() {
        warn("the timestamps are not in ISO 8601; read without times");
    }

    let (format, mut recordings) = intake.finish()?;
    recordings.retain(|recording| recording.trajectory.actor_turns().next().is_some());
    if recordings.is_empty() {
        return Err(cut_line.map_or(Cause::NoActorTurn, Cause::CutOff));
    }
    Ok(Log { format, trajectories: task::name(recordings, &stem), warnings })
}

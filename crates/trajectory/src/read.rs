//! Reads trajectories from a file or a text, whatever its format.

use std::path::Path;

use crate::error::{Cause, MAX_BYTES};
use crate::formats::LogReader;
use crate::inspect::archive;
use crate::load::Contents;
use crate::outline::Outline;
use crate::records::{Damage, visit_records};
use crate::task::{DefaultTask, RunSink, Totals};
use crate::{ReadError, Trajectory};

/// The format of a file that was read, and any warnings about it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Log {
    /// The format's name in docs/formats.md, such as `claude-code`.
    pub format: &'static str,
    /// Each warning names the file and says what was left out.
    pub warnings: Vec<String>,
}

/// Reads a log, packed or not, and hands over each run as soon as it is whole. There is at least
/// one, and each has a turn of the model. After an error, those that were handed over are void.
///
/// The format is recognised from the content.
pub fn read_log(path: &Path, mut each: impl FnMut(Trajectory)) -> Result<Log, ReadError> {
    read_named(path, &DefaultTask::of(path), &mut each)
}

/// Like [`read_log`], with the caller's name for a run whose log names no task.
pub(crate) fn read_named(
    path: &Path,
    task: &DefaultTask,
    each: &mut dyn FnMut(Trajectory),
) -> Result<Log, ReadError> {
    let runs = RunSink::new(task, each);
    let log = match Outline::of(path) {
        None if archive::is_zip(path) => {
            parse(path, runs, None, |reader| reader.add_archive(path).map(|()| Damage::default()))
        }
        Some(outline) => parse(path, runs, None, |reader| {
            reader.add_outline(&outline).map(|()| Damage::default())
        }),
        None => Contents::of(path).and_then(|Contents { bytes, cut_stream }| {
            parse(path, runs, cut_stream, |reader| add_bytes(reader, &bytes))
        }),
    };
    log.map_err(|cause| cause.in_file(path.display()))
}

/// Like [`read_log`], for all the runs at once.
pub fn read_file(path: &Path) -> Result<Vec<Trajectory>, ReadError> {
    let mut runs = Vec::new();
    read_log(path, |run| runs.push(run))?;
    Ok(runs)
}

/// Like [`read_file`], for a log in memory. `name` stands for the file's name.
pub fn read_str(text: &str, name: &str) -> Result<Vec<Trajectory>, ReadError> {
    let (path, mut runs) = (Path::new(name), Vec::new());
    let (task, each) = (DefaultTask::of(path), &mut |run| runs.push(run));
    parse(path, RunSink::new(&task, each), None, |reader| add_bytes(reader, text.as_bytes()))
        .map_err(|cause| cause.in_file(name))?;
    Ok(runs)
}

fn add_bytes(reader: &mut LogReader<'_>, bytes: &[u8]) -> Result<Damage, Cause> {
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    visit_records(bytes, |record| reader.add(record))
}

/// `cut_stream` names the packer whose stream ended early, if one did.
fn parse(
    path: &Path,
    runs: RunSink<'_>,
    cut_stream: Option<&str>,
    add_records: impl FnOnce(&mut LogReader<'_>) -> Result<Damage, Cause>,
) -> Result<Log, Cause> {
    let mut reader = LogReader::new(runs);
    let damage = add_records(&mut reader)?;
    let has_unreadable_times = reader.has_unreadable_times();
    let (format, Totals { runs, not_understood }) = match reader.finish() {
        Ok(finished) => finished,
        Err(cause) => return Err(damage.first.unwrap_or(cause)),
    };
    if runs == 0 {
        let cut = damage.cut_line.map(Cause::CutOff);
        return Err(damage.first.or(cut).unwrap_or(Cause::NoActorTurn));
    }
    let mut problems = Vec::new();
    if let Some(first) = damage.first {
        problems.push(format!("read past {} damaged line(s); the first: {first}", damage.lines));
    }
    let in_stream = cut_stream.map(|packer| format!("before the end of the {packer} stream"));
    if let Some(place) = damage.cut_line.map(|line| format!("in line {line}")).or(in_stream) {
        problems.push(format!("cut off {place}; read up to there"));
    }
    if has_unreadable_times {
        problems.push("the timestamps are not in ISO 8601; read without times".into());
    }
    if let Some(kinds) = not_understood.list() {
        problems.push(format!("not understood: {kinds}"));
    }
    let warnings = problems.iter().map(|problem| format!("{}: {problem}", path.display()));
    Ok(Log { format, warnings: warnings.collect() })
}

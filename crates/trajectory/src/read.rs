//! Reads trajectories from a file or a text, whatever its format.

use std::path::Path;

use crate::error::{Cause, MAX_BYTES};
use crate::formats::LogReader;
use crate::load::Contents;
use crate::outline::Outline;
use crate::records::visit_records;
use crate::task::{self, RunSink};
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

/// Reads a log, gzipped or not, and hands over each run as soon as it is whole. There is at least
/// one, and each has a turn of the model. After an error, those that were handed over are void.
///
/// The format is recognised from the content.
pub fn read_log(path: &Path, mut each: impl FnMut(Trajectory)) -> Result<Log, ReadError> {
    let log = match Outline::of(path) {
        Some(outline) => parse(path, &mut each, |log| log.add_outline(&outline).map(|()| None)),
        None => Contents::of(path).and_then(|contents| {
            let cut = contents.is_cut_off.then_some(Cut::InGzip);
            parse(path, &mut each, |reader| Ok(add_text(reader, contents.text()?)?.or(cut)))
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
    let mut runs = Vec::new();
    parse(Path::new(name), &mut |run| runs.push(run), |reader| add_text(reader, text))
        .map_err(|cause| cause.in_file(name))?;
    Ok(runs)
}

/// The point at which a log was cut off.
#[derive(Clone, Copy)]
enum Cut {
    InLine(usize),
    InGzip,
}

fn add_text(reader: &mut LogReader<'_>, text: &str) -> Result<Option<Cut>, Cause> {
    if text.len() as u64 > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    Ok(visit_records(text, |record| reader.add(record))?.map(Cut::InLine))
}

fn parse(
    path: &Path,
    each: &mut dyn FnMut(Trajectory),
    add_records: impl FnOnce(&mut LogReader<'_>) -> Result<Option<Cut>, Cause>,
) -> Result<Log, Cause> {
    let stem = task::stem(path);
    let mut reader = LogReader::new(RunSink::new(&stem, each));
    let cut = add_records(&mut reader)?;
    let mut warnings = Vec::new();
    let mut warn = |problem: &str| warnings.push(format!("{}: {problem}", path.display()));
    match cut {
        Some(Cut::InLine(line)) => warn(&format!("cut off in line {line}; read up to there")),
        Some(Cut::InGzip) => warn("cut off before the end of the gzip stream; read up to there"),
        None => {}
    }
    if reader.has_unreadable_times() {
        warn("the timestamps are not in ISO 8601; read without times");
    }
    match (reader.finish()?, cut) {
        ((_, 0), Some(Cut::InLine(line))) => Err(Cause::CutOff(line)),
        ((_, 0), _) => Err(Cause::NoActorTurn),
        ((format, _), _) => Ok(Log { format, warnings }),
    }
}

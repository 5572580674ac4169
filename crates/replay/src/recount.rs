//! Reads a run folder: counts its audit log afresh, and holds the summary against that.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use runahead_analysis::{FORMAT, Line, Row, Summary, Tally};
use serde::Serialize;
use serde_json::{Value, json};

use crate::folder::{FolderError, at};

pub struct Recount {
    /// Of the runs that the log holds whole.
    pub summary: Summary,
    pub rows: Vec<Row>,
    /// Why the folder is not as a finished replay left it.
    pub fault: Option<String>,
}

/// Shows each line to `inspect` on the way.
pub fn recount(folder: &Path, mut inspect: impl FnMut(&Line)) -> Result<Recount, FolderError> {
    let (path, mut tally) = (folder.join("audit.jsonl"), Tally::default());
    let cut = read_lines(folder, |line| {
        inspect(line);
        tally.add(line);
    })?;
    let setup = tally.setup.take().ok_or_else(|| at(&path)("it has no line with the settings"))?;
    let summary = Summary::new(setup, &tally.rows, tally.failures);
    let fault = match (cut, tally.unfinished().next()) {
        (Some(number), _) => Some(format!("audit.jsonl is cut short in line {number}")),
        (_, Some(run)) => Some(format!("audit.jsonl is cut short: run {run} has no end")),
        _ => mismatch(folder, &summary)?,
    };
    let fault = fault.map(|fault| format!("{}: {fault}", folder.display()));
    Ok(Recount { summary, rows: tally.rows, fault })
}

/// Returns the number of the last line if that is cut short.
pub(crate) fn read_lines(
    folder: &Path,
    mut inspect: impl FnMut(&Line),
) -> Result<Option<usize>, FolderError> {
    let path = folder.join("audit.jsonl");
    let mut cut = None;
    let lines = BufReader::new(File::open(&path).map_err(at(&path))?).split(b'\n');
    for (number, bytes) in (1..).zip(lines) {
        let bytes = bytes.map_err(at(&path))?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
        let is_newer = |it: Value| it["format"].as_u64() > Some(FORMAT.into());
        if number == 1 && serde_json::from_slice(text).is_ok_and(is_newer) {
            return Err(at(&path)("it was written by a newer runahead"));
        }
        match (serde_json::from_slice(text), cut) {
            _ if text.is_empty() => {}
            (Ok(line), None) => inspect(&line),
            (Err(error), None) if error.is_eof() => cut = Some(number),
            _ => {
                return Err(at(&path)(format!(
                    "line {} is no audit record",
                    cut.unwrap_or(number)
                )));
            }
        }
    }
    Ok(cut)
}

fn mismatch(folder: &Path, recount: &Summary) -> Result<Option<String>, FolderError> {
    let path = folder.join("summary.json");
    if !path.exists() {
        return Ok(Some("there is no summary.json: the replay did not finish".into()));
    }
    let text = fs::read_to_string(&path).map_err(at(&path))?;
    let mut stored: Summary =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(at(&path))?;
    // The bootstrap's random numbers may differ between releases.
    stored.speedup_ci95 = recount.speedup_ci95;
    let names = differences(recount, &stored);
    Ok(names.map(|names| format!("summary.json does not match audit.jsonl in {names}")))
}

/// The names of the fields of `one` in which `other` differs, if any.
pub(crate) fn differences<T: Serialize>(one: &T, other: &T) -> Option<String> {
    let (one, other) = (json!(one), json!(other));
    let fields = one.as_object().into_iter().flatten();
    let names = Vec::from_iter(fields.filter(|it| other[it.0] != *it.1).map(|it| &it.0[..]));
    (!names.is_empty()).then(|| names.join(", "))
}

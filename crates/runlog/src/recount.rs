//! Reads a run folder, counts its audit log again, and checks the stored summary against the
//! result.

use std::fs;
use std::path::Path;

use runahead_runtime::Failure;
use serde_json::{Map, Value, json};

use crate::folder::Lines;
use crate::setup::differences;
use crate::tally::Tally;
use crate::{Line, Prices, Row, Setup, Summary};

pub(crate) const NO_SUMMARY: &str = "there is no summary.json: the replay did not finish";

/// A summary without `tool_seconds_added` is from a release that computed these fields by other rules.
const REDEFINED: [&str; 3] = ["tool_seconds_hidden", "tool_share_hidden", "wasted_tool_seconds"];

pub struct Recount {
    /// The summary covers the runs whose lines are all in the log.
    pub summary: Summary,
    pub rows: Vec<Row>,
    /// The fault says how the folder differs from what a finished replay leaves, if it does.
    pub fault: Option<String>,
}

impl Recount {
    /// Computes the cost from other prices than the folder's own, if it has any.
    pub fn reprice(&mut self, prices: Prices) {
        let setup = Setup { prices: Some(prices), ..self.summary.setup.clone() };
        self.summary = Summary::new(setup, &self.rows, self.summary.failures);
    }
}

/// Recounts a folder, and passes each line after the settings to `inspect`.
pub fn recount(folder: &Path, mut inspect: impl FnMut(&Line)) -> Result<Recount, Failure> {
    let found = recount_into(folder, |line| {
        inspect(&line);
        Ok(())
    })?;
    let fault = found.fault.map(|fault| format!("{}: {fault}", folder.display()));
    Ok(Recount { fault, ..found })
}

/// Works like [`recount`], but `take` owns the lines and may fail, and the fault does not name the
/// folder.
pub(crate) fn recount_into(
    folder: &Path,
    mut take: impl FnMut(Line) -> Result<(), Failure>,
) -> Result<Recount, Failure> {
    let ((setup, mut lines), mut tally) = (Lines::open(folder)?, Tally::default());
    while let Some(line) = lines.read()? {
        tally.add(&line);
        take(line)?;
    }
    let summary = Summary::new(setup, &tally.rows, tally.failures);
    let fault = match (lines.cut, tally.unfinished().next()) {
        (Some(number), _) => Some(format!("audit.jsonl is cut short in line {number}")),
        (_, Some(run)) => Some(format!("audit.jsonl is cut short: run {run} has no end")),
        _ => mismatch(folder, &summary)?,
    };
    Ok(Recount { summary, rows: tally.rows, fault })
}

fn mismatch(folder: &Path, recount: &Summary) -> Result<Option<String>, Failure> {
    let path = folder.join("summary.json");
    if !path.exists() {
        return Ok(Some(NO_SUMMARY.into()));
    }
    let text = fs::read_to_string(&path).map_err(Failure::at(&path))?;
    let text = text.trim_start_matches('\u{feff}');
    let mut stored: Summary = serde_json::from_str(text).map_err(Failure::at(&path))?;
    // The bootstrap's random numbers may differ between releases.
    stored.speedup_ci95 = recount.speedup_ci95;
    // An earlier release wrote fewer fields, and only those can be compared.
    let written: Map<String, Value> = serde_json::from_str(text).map_err(Failure::at(&path))?;
    let mut stored = json!(stored);
    let fields = stored.as_object_mut().expect("a summary is an object");
    fields.retain(|name, _| written.contains_key(name));
    if !written.contains_key("tool_seconds_added") {
        fields.retain(|name, _| !REDEFINED.contains(&name.as_str()));
    }
    let names = differences(&stored, &json!(recount));
    Ok(names.map(|names| format!("summary.json does not match audit.jsonl in {names}")))
}

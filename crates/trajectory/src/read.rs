//! From a file or a text to trajectories, whatever the format.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::error::{Cause, MAX_BYTES};
use crate::{ReadError, Trajectory, atif, mini_swe_agent, tau2};

/// Reads every run in a log. The format is recognised from the content.
pub fn read_file(path: &Path) -> Result<Vec<Trajectory>, ReadError> {
    load(path).and_then(|text| parse(&text, path)).map_err(|cause| cause.in_file(path.display()))
}

/// Like [`read_file`], for a log in memory. `name` stands for the file's name.
pub fn read_str(text: &str, name: &str) -> Result<Vec<Trajectory>, ReadError> {
    parse(text, Path::new(name)).map_err(|cause| cause.in_file(name))
}

fn load(path: &Path) -> Result<String, Cause> {
    // Checked before opening, since opening a named pipe waits for a writer.
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Cause::NotRegular);
    }
    if metadata.len() > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    String::from_utf8(fs::read(path)?)
        .map_err(|error| Cause::NotUtf8(error.utf8_error().valid_up_to()))
}

fn parse(text: &str, path: &Path) -> Result<Vec<Trajectory>, Cause> {
    if text.len() as u64 > MAX_BYTES {
        return Err(Cause::TooLarge);
    }
    let text = text.trim_start_matches('\u{feff}');
    if text.trim().is_empty() {
        return Err(Cause::Empty);
    }
    let document: Value = serde_json::from_str(text)?;
    let mut runs = if atif::recognises(&document) {
        vec![atif::read(document, &stem(path))?]
    } else if tau2::recognises(&document) {
        tau2::read(document)?
    } else if mini_swe_agent::recognises(&document) {
        vec![mini_swe_agent::read(document, &stem(path))?]
    } else {
        return Err(Cause::Foreign);
    };
    runs.retain(|run| run.actor_turns().next().is_some());
    if runs.is_empty() { Err(Cause::NoActorTurn) } else { Ok(runs) }
}

/// Harbor calls every log `<trial>/agent/trajectory.json`, so there the folder names the task.
fn stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut folders = path.ancestors().skip(1).filter_map(Path::file_name);
    match folders.find(|name| *name != "agent").filter(|_| stem == "trajectory") {
        Some(folder) => folder.to_string_lossy().into_owned(),
        None => stem.strip_suffix(".traj").unwrap_or(&stem).to_owned(),
    }
}

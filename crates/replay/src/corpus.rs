//! Recordings, each under a name of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use runahead_trajectory::Trajectory;

pub struct Recording {
    /// Short, safe as a file name, and the same wherever the log lies.
    pub id: String,
    pub source: PathBuf,
    pub trajectory: Trajectory,
}

#[derive(Default)]
pub struct Corpus {
    pub recordings: Vec<Recording>,
    /// Each path that could not be read, with a message that names it and the cause.
    pub skipped: Vec<(PathBuf, String)>,
    names: Names,
}

impl Corpus {
    pub fn add(&mut self, source: &Path, trajectory: Trajectory) {
        let id = self.names.next(&trajectory);
        self.recordings.push(Recording { id, source: source.to_owned(), trajectory });
    }

    /// Leaves out the runs that a harness stopped at a limit, and returns their number.
    pub fn leave_out_cut_off(&mut self) -> usize {
        self.recordings.extract_if(.., |it| it.trajectory.ended_at_limit).count()
    }
}

/// Copies of a run are told apart by a number.
#[derive(Default)]
pub struct Names(HashMap<String, u32>);

impl Names {
    pub fn next(&mut self, trajectory: &Trajectory) -> String {
        let name = name(trajectory);
        let copies = self.0.entry(name.clone()).or_default();
        *copies += 1;
        if *copies > 1 { format!("{name}-{copies}") } else { name }
    }
}

fn name(trajectory: &Trajectory) -> String {
    let Trajectory { task, trial, model, domain, turns, .. } = trajectory;
    let mut hasher = blake3::Hasher::new();
    hasher.update(serde_json::json!([task, trial, model, domain]).to_string().as_bytes());
    for turn in turns {
        hasher.update(&turn.seconds.unwrap_or(0.0).to_le_bytes());
        for call in turn.calls() {
            hasher.update(call.name().as_bytes()).update(call.arguments_text().as_bytes());
        }
    }
    let words = task
        .split(|it: char| !it.is_ascii_alphanumeric() && it != '_')
        .filter(|word| !word.is_empty());
    let mut words: String = words.flat_map(|word| [word, "-"]).collect();
    words.truncate(32);
    let hash = &hasher.finalize().to_hex()[..8];
    format!("{}-{hash}", words.trim_end_matches('-')).trim_start_matches('-').into()
}

//! The recordings that a set of paths holds.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use runahead_trajectory::{Trajectory, find_files, read_file};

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
    ids: HashMap<String, u32>,
}

impl Corpus {
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut corpus = Self::default();
        let mut seen = std::collections::HashSet::new();
        for path in paths {
            let files = find_files(path).unwrap_or_else(|error| {
                corpus.skipped.push((path.clone(), error.to_string()));
                Vec::new()
            });
            // A file that is named twice must not count twice.
            for file in files
                .into_iter()
                .filter(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())))
            {
                match read_file(&file) {
                    Ok(trajectories) => {
                        trajectories.into_iter().for_each(|it| corpus.add(&file, it))
                    }
                    Err(error) => corpus.skipped.push((file, error.to_string())),
                }
            }
        }
        corpus
    }

    pub fn add(&mut self, source: &Path, trajectory: Trajectory) {
        let mut id = name(&trajectory);
        let copies = self.ids.entry(id.clone()).or_default();
        *copies += 1;
        if *copies > 1 {
            id = format!("{id}-{copies}");
        }
        self.recordings.push(Recording { id, source: source.to_owned(), trajectory });
    }

    /// Leaves out the runs that a harness stopped at a limit, and returns their number.
    pub fn leave_out_cut_off(&mut self) -> usize {
        self.recordings.extract_if(.., |it| it.trajectory.ended_at_limit).count()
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

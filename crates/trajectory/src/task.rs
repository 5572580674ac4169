//! Names each run's task, and derives labels from that name.

use std::collections::BTreeMap;
use std::path::Path;

use crate::Trajectory;

/// Takes runs from a log's reader, and hands on those that have a turn of the model. A run that
/// names no task takes the file's stem, with a number if there are several such runs.
pub(crate) struct RunSink<'a> {
    pub stem: &'a str,
    each: &'a mut dyn FnMut(Trajectory),
    /// Holds the first unnamed run and those after it, until it is known whether a second unnamed
    /// one follows.
    waiting: Vec<(Option<String>, Trajectory)>,
    unnamed: usize,
    numbered: usize,
    runs: usize,
}

impl<'a> RunSink<'a> {
    pub(crate) fn new(stem: &'a str, each: &'a mut dyn FnMut(Trajectory)) -> Self {
        Self { stem, each, waiting: Vec::new(), unnamed: 0, numbered: 0, runs: 0 }
    }

    pub(crate) fn add(&mut self, task: Option<String>, trajectory: Trajectory) {
        if trajectory.actor_turns().next().is_some() {
            self.runs += 1;
            self.unnamed += usize::from(task.is_none());
            self.waiting.push((task, trajectory));
        }
        if self.unnamed != 1 {
            self.hand_on();
        }
    }

    /// Returns the number of runs.
    pub(crate) fn finish(mut self) -> usize {
        self.hand_on();
        self.runs
    }

    fn hand_on(&mut self) {
        for (task, trajectory) in self.waiting.drain(..) {
            self.numbered += usize::from(task.is_none());
            let task = task.unwrap_or_else(|| match self.unnamed {
                1 => self.stem.to_owned(),
                _ => format!("{}-{}", self.stem, self.numbered),
            });
            (self.each)(Trajectory { task, ..trajectory });
        }
    }
}

/// Returns the file's name without its extensions. Harbor calls every log
/// `<trial>/agent/trajectory.json`, so there the folder's name is used.
pub(crate) fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let unpacked = Path::new(name.strip_suffix(".gz").unwrap_or(&name));
    let stem = unpacked.file_stem().unwrap_or_default().to_string_lossy();
    let mut folders = path.ancestors().skip(1).filter_map(Path::file_name);
    match folders.find(|name| *name != "agent").filter(|_| stem == "trajectory") {
        Some(folder) => folder.to_string_lossy().into_owned(),
        None => stem.strip_suffix(".traj").unwrap_or(&stem).to_owned(),
    }
}

/// Returns the label `repository`, if the task's name holds one.
pub(crate) fn repository_label(task: Option<&str>) -> BTreeMap<String, String> {
    task.and_then(repository).map(|name| ("repository".into(), name)).into_iter().collect()
}

/// SWE-bench names a task `owner__repository-number`, and SWE-smith `owner__repository.commit.bug`.
fn repository(task: &str) -> Option<String> {
    let (owner, rest) = task.split_once("__")?;
    let is_commit = |part: &str| part.len() == 8 && part.bytes().all(|b| b.is_ascii_hexdigit());
    let mut dots = rest.match_indices('.').map(|(at, _)| at);
    let before_commit = dots.find(|at| rest[at + 1..].split('.').next().is_some_and(is_commit));
    let end = before_commit.or_else(|| rest.rfind('-'))?;
    Some(format!("{owner}/{}", &rest[..end]))
}

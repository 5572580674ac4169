//! Decides what each replayed run may have learned from: never its own task or group.

use std::collections::{BTreeSet, HashMap};

use runahead_drafters::TrainingRun;
use runahead_runtime::Failure;
use runahead_trajectory::Trajectory;

use crate::{Corpus, Recording};

pub(crate) struct Split {
    /// Runs to learn from besides the other folds.
    pub(crate) training: Vec<Trajectory>,
    pub(crate) folds: Option<usize>,
    /// A label, or else the name of an argument, whose value ties tasks into a group.
    pub(crate) group_by: Option<String>,
}

/// What one run is kept from. Runs with equal exclusions learn from the same runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Exclusion {
    pub(crate) fold: Option<usize>,
    /// Its own group, if the training runs have it.
    pub(crate) group: Option<String>,
}

/// What the replayed runs bring to a split.
pub(crate) struct Replayed<'a> {
    recordings: &'a [Recording],
    /// Each task with each value that ties it to others.
    ties: BTreeSet<(String, String)>,
    /// All of them, where folds learn from each other.
    fold_runs: Vec<Trajectory>,
}

impl<'a> Replayed<'a> {
    /// `learns` says whether anything is trained at all.
    pub(crate) fn new(corpus: &'a Corpus, split: &Split, learns: bool) -> Result<Self, Failure> {
        let mut ties = BTreeSet::new();
        if let Some(key) = &split.group_by {
            corpus.runs().try_for_each(|run| run.map(|run| ties.extend(ties_of(&run, key))))?;
            if ties.is_empty() && split.training.iter().all(|it| ties_of(it, key).next().is_none())
            {
                let cause = format!("--group-by: no run has a label or an argument called {key:?}");
                return Err(Failure::Failed(cause));
            }
        }
        let fold_runs = match learns && split.folds.is_some() {
            true => corpus.runs().collect::<Result<_, _>>()?,
            false => Vec::new(),
        };
        Ok(Self { recordings: &corpus.recordings, ties, fold_runs })
    }
}

pub(crate) struct Folds<'a> {
    training: Vec<&'a Trajectory>,
    fold_runs: &'a [Trajectory],
    /// A union-find forest over tasks and the values that they share.
    leaders: HashMap<String, String>,
    fold_of_group: HashMap<String, usize>,
    trained_groups: BTreeSet<String>,
}

impl<'a> Folds<'a> {
    /// `remembered` are further runs to learn from.
    pub(crate) fn new(
        split: &'a Split,
        remembered: &'a [Trajectory],
        Replayed { recordings, ties, fold_runs }: &'a Replayed<'_>,
    ) -> Self {
        let (leaders, fold_of_group, trained_groups) = Default::default();
        let training: Vec<_> = split.training.iter().chain(remembered).collect();
        let mut folds =
            Self { training: training.clone(), fold_runs, leaders, fold_of_group, trained_groups };
        if let Some(key) = &split.group_by {
            let of_training = training.iter().flat_map(|it| ties_of(it, key));
            ties.iter().cloned().chain(of_training).for_each(|it| folds.join(&it.0, &it.1));
        }
        folds.trained_groups = training.iter().map(|it| folds.group(&it.task)).collect();
        if let Some(count) = split.folds {
            // Dealt out in the order of their hashes, so that the order of the files does not matter.
            let groups: BTreeSet<_> = recordings
                .iter()
                .map(|it| folds.group(&it.task))
                .map(|it| (*blake3::hash(it.as_bytes()).as_bytes(), it))
                .collect();
            folds.fold_of_group = groups
                .into_iter()
                .enumerate()
                .map(|(rank, (_, group))| (group, rank % count))
                .collect();
        }
        folds
    }

    pub(crate) fn exclusion(&self, trajectory: &Trajectory) -> Exclusion {
        let group = self.group(&trajectory.task);
        Exclusion {
            fold: self.fold_of_group.get(&group).copied(),
            group: self.trained_groups.get(&group).cloned(),
        }
    }

    pub(crate) fn training(&self, exclusion: &Exclusion) -> Vec<TrainingRun<'a>> {
        let given = self
            .training
            .iter()
            .copied()
            .filter(|it| Some(self.group(&it.task)) != exclusion.group);
        let runs = given
            .chain(self.fold_runs.iter().filter(|it| self.exclusion(it).fold != exclusion.fold));
        runs.map(|trajectory| TrainingRun { trajectory, group: self.group(&trajectory.task) })
            .collect()
    }

    pub(crate) fn group(&self, task: &str) -> String {
        let chain = std::iter::successors(Some(task), |&member| {
            self.leaders.get(member).map(String::as_str)
        });
        chain.last().unwrap_or(task).into()
    }

    /// The least name leads, so that a group's name does not depend on the order of joining.
    fn join(&mut self, task: &str, value: &str) {
        let mut leaders = [self.group(task), self.group(value)];
        leaders.sort();
        let [leader, follower] = leaders;
        if leader != follower {
            self.leaders.insert(follower, leader);
        }
    }
}

/// A value starts with a byte that keeps it apart from any task's name.
fn ties_of(trajectory: &Trajectory, key: &str) -> impl Iterator<Item = (String, String)> {
    let label = match key {
        "model" => trajectory.model.as_ref(),
        "domain" => trajectory.domain.as_ref(),
        _ => trajectory.labels.get(key),
    };
    let calls =
        trajectory.turns.iter().flat_map(|turn| turn.calls()).filter(move |_| label.is_none());
    label
        .cloned()
        .into_iter()
        .chain(calls.filter_map(move |call| Some(call.arguments().get(key)?.to_string())))
        .map(|value| (trajectory.task.clone(), format!("\0{value}")))
}

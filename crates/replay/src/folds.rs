//! Decides what each replayed run may have learned from: never its own task or group.

use std::collections::{BTreeSet, HashMap};

use runahead_drafters::TrainingRun;
use runahead_trajectory::Trajectory;

use crate::Recording;

#[derive(Default)]
pub struct Split {
    /// Runs to learn from besides the other folds.
    pub training: Vec<Trajectory>,
    pub folds: Option<usize>,
    /// A label, or else the name of an argument, whose value ties tasks into a group.
    pub group_by: Option<String>,
}

/// What one run is kept from. Runs with equal exclusions learn from the same runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Exclusion {
    pub(crate) fold: Option<usize>,
    /// Its own group, if the training runs have it.
    pub(crate) group: Option<String>,
}

pub(crate) struct Folds<'a> {
    training: Vec<&'a Trajectory>,
    recordings: &'a [Recording],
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
        recordings: &'a [Recording],
    ) -> Result<Self, String> {
        let (leaders, fold_of_group, trained_groups) = Default::default();
        let training: Vec<_> = split.training.iter().chain(remembered).collect();
        let mut folds =
            Self { training: training.clone(), recordings, leaders, fold_of_group, trained_groups };
        let replayed = || recordings.iter().map(|it| &it.trajectory);
        if let Some(key) = &split.group_by {
            for trajectory in replayed().chain(training.iter().copied()) {
                values_of(trajectory, key)
                    .for_each(|value| folds.join(&trajectory.task, format!("\0{value}")));
            }
            if folds.leaders.is_empty() {
                return Err(format!(
                    "--group-by: no run has a label or an argument called {key:?}"
                ));
            }
        }
        folds.trained_groups = training.iter().map(|it| folds.group(&it.task)).collect();
        if let Some(count) = split.folds {
            // Dealt out in the order of their hashes, so that the order of the files does not matter.
            let groups: BTreeSet<_> = replayed()
                .map(|it| folds.group(&it.task))
                .map(|it| (*blake3::hash(it.as_bytes()).as_bytes(), it))
                .collect();
            folds.fold_of_group = groups
                .into_iter()
                .enumerate()
                .map(|(rank, (_, group))| (group, rank % count))
                .collect();
        }
        Ok(folds)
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
        let replayed = self.recordings.iter().map(|it| &it.trajectory);
        let runs = given.chain(replayed.filter(|it| self.exclusion(it).fold != exclusion.fold));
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
    fn join(&mut self, task: &str, value: String) {
        let mut leaders = [self.group(task), self.group(&value)];
        leaders.sort();
        let [leader, follower] = leaders;
        if leader != follower {
            self.leaders.insert(follower, leader);
        }
    }
}

fn values_of<'a>(trajectory: &'a Trajectory, key: &'a str) -> impl Iterator<Item = String> + 'a {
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
}

//! Decides what each replayed run may have learned from: never its own task or group.

use std::collections::{BTreeSet, HashMap};

use runahead_drafters::TrainingRun;
use runahead_runtime::Failure;
use runahead_trajectory::Trajectory;

use crate::{Corpus, Recording};

pub(crate) struct Split {
    /// These runs are learned from, besides those of the other folds.
    pub(crate) training: Vec<Trajectory>,
    pub(crate) folds: Option<usize>,
    /// Each run learns from those that began before it, and from no later one.
    pub(crate) is_in_order: bool,
    pub(crate) seed: u64,
    /// Tasks form a group if they share the value of this label, or else of the argument with this
    /// name.
    pub(crate) group_by: Option<String>,
}

/// Says what one run may not learn from. Runs with equal exclusions learn from the same runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Exclusion {
    pub(crate) fold: Option<usize>,
    /// This is the run's own group, if the training runs include that group.
    pub(crate) group: Option<String>,
    /// No run that began at this time or later is learned from.
    pub(crate) from: Option<Beginning>,
}

/// The time at which a run began. Runs whose logs do not say come last, in the order of their tasks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Beginning {
    Milliseconds(i64),
    Unknown { task: String },
}

impl Beginning {
    fn of(run: &Trajectory) -> Self {
        match run.began_at {
            Some(seconds) => Self::Milliseconds((seconds * 1e3) as i64),
            None => Self::Unknown { task: run.task.clone() },
        }
    }
}

/// The facts about the replayed runs that a split needs.
pub(crate) struct Replayed<'a> {
    recordings: &'a [Recording],
    /// Each pair is a task and a value that ties it to other tasks.
    ties: BTreeSet<(String, String)>,
    /// This holds every replayed run if they learn from each other, and is empty otherwise.
    fold_runs: Vec<Trajectory>,
}

impl<'a> Replayed<'a> {
    /// `learns` says whether anything is trained at all.
    pub(crate) fn new(corpus: &'a Corpus, split: &Split, learns: bool) -> Result<Self, Failure> {
        let mut ties = BTreeSet::new();
        if let Some(key) = &split.group_by {
            corpus.runs().try_for_each(|run| run.map(|run| ties.extend(ties_of(&run, key))))?;
            let has_no_tie = |run| ties_of(run, key).next().is_none();
            if ties.is_empty() && split.training.iter().all(has_no_tie) {
                let cause = format!("--group-by: no run has a label or an argument called {key:?}");
                return Err(Failure::Failed(cause));
            }
        }
        let fold_runs = match learns && (split.folds.is_some() || split.is_in_order) {
            true => corpus.runs().collect::<Result<_, _>>()?,
            false => Vec::new(),
        };
        Ok(Self { recordings: &corpus.recordings, ties, fold_runs })
    }
}

pub(crate) struct Folds<'a> {
    training: Vec<&'a Trajectory>,
    fold_runs: &'a [Trajectory],
    /// This map is a union-find forest over tasks and the values that they share.
    leaders: HashMap<String, String>,
    fold_of_group: HashMap<String, usize>,
    trained_groups: BTreeSet<String>,
    is_in_order: bool,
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
        let mut folds = Self {
            training: training.clone(),
            fold_runs,
            leaders,
            fold_of_group,
            trained_groups,
            is_in_order: split.is_in_order,
        };
        if let Some(key) = &split.group_by {
            let of_training = training.iter().flat_map(|run| ties_of(run, key));
            let all = ties.iter().cloned().chain(of_training);
            all.for_each(|(task, value)| folds.join(&task, &value));
        }
        folds.trained_groups = training.iter().map(|run| folds.group(&run.task)).collect();
        if let Some(count) = split.folds {
            // Groups are dealt out in the order of their hashes, so that the order of the files does
            // not matter.
            let with_hash = |group: String| (shuffled(&group, split.seed), group);
            let groups = recordings.iter().map(|recording| folds.group(&recording.task));
            let groups =
                BTreeSet::from_iter(groups.map(with_hash)).into_iter().map(|(_, group)| group);
            folds.fold_of_group = groups.zip((0..count).cycle()).collect();
        }
        folds
    }

    pub(crate) fn exclusion(&self, trajectory: &Trajectory) -> Exclusion {
        let group = self.group(&trajectory.task);
        Exclusion {
            fold: self.fold_of_group.get(&group).copied(),
            from: self.is_in_order.then(|| Beginning::of(trajectory)),
            group: (self.is_in_order || self.trained_groups.contains(&group)).then_some(group),
        }
    }

    pub(crate) fn training(&self, exclusion: &Exclusion) -> Vec<TrainingRun<'a>> {
        let grouped = |trajectory: &'a Trajectory| TrainingRun {
            trajectory,
            group: self.group(&trajectory.task),
        };
        let others = self.fold_runs.iter().filter(|run| match &exclusion.from {
            Some(from) => Beginning::of(run) < *from,
            None => self.exclusion(run).fold != exclusion.fold,
        });
        let runs = self.training.iter().copied().chain(others).map(grouped);
        runs.filter(|run| Some(&run.group) != exclusion.group.as_ref()).collect()
    }

    pub(crate) fn group(&self, task: &str) -> String {
        let leader_of = |member: &&str| self.leaders.get(*member).map(String::as_str);
        std::iter::successors(Some(task), leader_of).last().unwrap_or(task).into()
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

/// Returns a key that sorts names in a random order, which depends on the seed alone.
pub(crate) fn shuffled(name: &str, seed: u64) -> [u8; 32] {
    let salt = if seed == 0 { &[][..] } else { &seed.to_le_bytes() };
    blake3::Hasher::new().update(salt).update(name.as_bytes()).finalize().into()
}

/// Pairs a run's task with each of its values of `key`. A value starts with a NUL, which keeps it
/// apart from any task's name.
fn ties_of(trajectory: &Trajectory, key: &str) -> impl Iterator<Item = (String, String)> {
    let label = match key {
        "model" => trajectory.model.as_ref(),
        "domain" => trajectory.domain.as_ref(),
        _ => trajectory.labels.get(key),
    };
    let calls =
        trajectory.turns.iter().flat_map(|turn| turn.calls()).filter(move |_| label.is_none());
    let arguments = calls.filter_map(move |call| Some(call.arguments().get(key)?.to_string()));
    let values = label.cloned().into_iter().chain(arguments);
    values.map(|value| (trajectory.task.clone(), format!("\0{value}")))
}

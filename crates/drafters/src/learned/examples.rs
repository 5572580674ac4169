//! Turns training runs into examples, one for each turn of the actor. Every source trains on these.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use runahead_trajectory::{Trajectory, Turn};

use super::derivation::Derivation;
use super::digest::Digest;
use super::facts::{Facts, facts};
use super::history::History;
use super::templates::{self, Template};
use super::tokens::{self, Key, key, kinds_key, repeat_key};
use super::values::Values;
use super::variations::variations;

/// A recorded run that a drafter may learn from.
pub struct TrainingRun<'a> {
    pub trajectory: &'a Trajectory,
    /// Runs of one task, or of one customer, share a group. The drafter learns only what recurs
    /// across groups.
    pub group: String,
}

/// An example holds one of the actor's turns in training, and the history before it.
pub(super) struct Example {
    pub(super) group: usize,
    pub(super) history: History,
    pub(super) facts: Facts,
    pub(super) turn: Arc<Turn>,
    pub(super) calls: Key,
    pub(super) templates: Vec<Template>,
    pub(super) holes: Vec<Hole>,
    /// The labels are the keys that describe the turn: its calls, their kinds, its templates, and
    /// whether it repeats or varies an earlier turn.
    pub(super) labels: Vec<Key>,
}

/// Records how an example filled one hole of a template.
pub(super) struct Hole {
    pub(super) template: Key,
    pub(super) slot: Key,
    pub(super) filling: String,
    /// The filling has this form. It is `None` unless the history mentioned the filling as it is.
    pub(super) form: Option<Key>,
    pub(super) derivations: BTreeSet<Derivation>,
}

/// Returns the examples in the order of their groups. If the runs have fewer than `least_groups`
/// groups, each run becomes a group of its own.
pub(super) fn examples(runs: &[TrainingRun<'_>], least_groups: usize) -> Vec<Example> {
    let is_split = BTreeSet::from_iter(runs.iter().map(|run| &run.group)).len() < least_groups;
    let mut groups: BTreeMap<_, Vec<&Trajectory>> = BTreeMap::new();
    for (number, run) in runs.iter().enumerate() {
        groups.entry((&run.group, is_split.then_some(number))).or_default().push(run.trajectory);
    }
    let mut examples = Vec::new();
    for (group, trajectories) in groups.into_values().enumerate() {
        for trajectory in trajectories {
            let mut history = History::new(trajectory.model.as_deref());
            for digest in trajectory.turns.iter().map(|turn| Digest::new(turn.clone().into())) {
                examples.extend(digest.is_actors().then(|| Example::new(group, &history, &digest)));
                history.push(digest.into());
            }
        }
    }
    examples
}

impl Example {
    fn new(group: usize, history: &History, next: &Digest) -> Self {
        let (turn, calls, values) = (next.turn.clone(), next.calls, Values::new(history));
        let (mut templates, mut holes) = (Vec::new(), Vec::new());
        for (template, fillings) in templates::fits(&Vec::from_iter(turn.calls()), &values) {
            for (slot, filling) in template.slots().zip(fillings) {
                let form = values.has(&filling).then(|| tokens::form(&filling));
                let derivations = values.derivations(&filling).collect();
                holes.push(Hole { template: key(&template), slot, filling, form, derivations });
            }
            templates.push(template);
        }
        let kinds = kinds_key(turn.calls());
        let mut labels = BTreeSet::from_iter(templates.iter().map(key).chain([calls, kinds]));
        if history.turns.iter().any(|earlier| earlier.calls == calls) {
            labels.insert(repeat_key(kinds));
        }
        let made = variations(history).into_iter().filter(|varied| turn.calls().eq([&varied.call]));
        labels.extend(made.map(|varied| varied.variation.key()));
        let (history, facts, labels) = (history.clone(), facts(history), Vec::from_iter(labels));
        Self { group, history, facts, turn, calls, templates, holes, labels }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{examples_of, step, training_runs, trajectory, user};
    use super::*;

    #[test]
    fn an_example_sees_only_the_turns_before_it_and_is_labelled_as_a_repeat() {
        let examples = examples_of([vec![user("go"), step("ping", "up"), step("ping", "up")]]);
        let lengths = Vec::from_iter(examples.iter().map(|example| example.history.turns.len()));
        assert_eq!(lengths, [1, 2]);
        let repeat = repeat_key(kinds_key(examples[0].turn.calls()));
        assert!(!examples[0].labels.contains(&repeat) && examples[1].labels.contains(&repeat));
    }

    #[test]
    fn too_few_groups_are_split_into_their_runs() {
        let trajectories = [(); 3].map(|()| trajectory(vec![step("ping", "up")]));
        let mut runs = training_runs(&trajectories);
        runs[2].group = runs[0].group.clone();
        let groups = |least| Vec::from_iter(examples(&runs, least).iter().map(|one| one.group));
        assert_eq!([groups(2), groups(3)], [[0, 0, 1], [0, 1, 2]]);
    }
}

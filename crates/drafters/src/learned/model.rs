//! Trains the sources and the ranker.

use std::collections::BTreeMap;
use std::sync::Arc;

use runahead_trajectory::{Call, Speaker, Trajectory, Turn};
use rustc_hash::FxHashMap;

use super::candidates::{Sources, kinds_key, repeat_key};
use super::derivation::Derivation;
use super::digest::Digest;
use super::facts::{Facts, facts};
use super::history::{Habits, History};
use super::ranker::{Lesson, Ranker};
use super::results::Results;
use super::templates::{self, Template};
use super::tokens::{Key, key};
use super::values::Values;
use super::variations::variations;

/// The ranker learns from sources that have not seen the runs that they are asked about. So training
/// is split this many ways, and each part is guessed from the others.
const PARTS: usize = 4;

/// A way of guessing that the default drafter can draw on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// What followed the same calls and results in training.
    Transitions,
    /// What followed the most similar moments of training.
    Episodes,
    /// What the facts of the history speak for.
    Context,
    /// Templates whose arguments are taken from the history.
    Dataflow,
    /// The run's own earlier turns and habits.
    Repeats,
    /// Guesses lose weight where this run has gone another way in the same place.
    Suppression,
}

impl Source {
    /// Those that add to the others, by the ablation in docs/figures.md.
    pub const DEFAULT: [Self; 4] =
        [Self::Transitions, Self::Context, Self::Dataflow, Self::Repeats];
}

pub struct TrainingRun<'a> {
    pub trajectory: &'a Trajectory,
    /// Runs of one task, or of one customer, share this. Only what recurs across groups is learned.
    pub group: String,
}

/// How many turns of the present run weigh as much as the actor's habits in training.
const WEIGHT_OF_TRAINING: f64 = 3.0;

pub(crate) struct Model {
    sources: Sources,
    ranker: Ranker,
    pub(super) results: Results,
    /// By actor, and for all actors under 0.
    habits: FxHashMap<Key, Habits>,
}

/// One of the actor's turns in training, and the history before it.
pub(super) struct Example {
    pub(super) group: usize,
    pub(super) history: History,
    pub(super) facts: Facts,
    pub(super) turn: Arc<Turn>,
    pub(super) calls: Key,
    pub(super) templates: Vec<Template>,
    pub(super) holes: Vec<Hole>,
    /// Every key that describes the turn: its calls, their kinds, its being a repeat or a
    /// variation, its templates.
    pub(super) descriptions: Vec<Key>,
}

/// How one hole of a template was filled.
pub(super) struct Hole {
    pub(super) template: Key,
    pub(super) slot: Key,
    pub(super) filling: String,
    pub(super) is_mentioned: bool,
    pub(super) derivations: Vec<Derivation>,
}

impl Model {
    pub(crate) fn train(runs: &[TrainingRun<'_>], enabled: &[Source]) -> Self {
        let examples = examples(runs);
        let all: Vec<&Example> = examples.iter().collect();
        let mut lessons = Vec::new();
        for part in 0..PARTS {
            let (asked, taught): (Vec<&Example>, Vec<_>) =
                all.iter().partition(|it| it.group % PARTS == part);
            if !asked.is_empty() && !taught.is_empty() {
                let sources = Sources::train(&taught, enabled);
                lessons.extend(asked.into_iter().map(|example| {
                    let candidates = sources.propose(&example.history, &example.facts);
                    Lesson {
                        right: candidates.iter().position(|it| it.id == example.calls),
                        candidates,
                    }
                }));
            }
        }
        let mut habits: FxHashMap<Key, Habits> = FxHashMap::default();
        for example in all.iter().filter(|it| !it.turn.actions.is_empty()) {
            for actor in [0, example.history.actor] {
                habits.entry(actor).or_default().add(&example.turn);
            }
        }
        Self {
            ranker: Ranker::train(&lessons),
            sources: Sources::train(&all, enabled),
            results: Results::train(&all),
            habits,
        }
    }

    /// Possible next turns with their chances, the likeliest first. One may have no calls.
    pub(super) fn rank(&self, history: &History) -> Vec<(Vec<Call>, f64)> {
        let candidates = self.sources.propose(history, &facts(history));
        let chances = self.ranker.chances(&candidates);
        let mut ranked: Vec<_> = candidates
            .into_iter()
            .zip(chances)
            .map(|(it, chance)| (it.calls, f64::from(chance)))
            .collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked
    }

    /// The chance that the actor's next calls come without prose.
    pub(super) fn silence(&self, committed: &History) -> f64 {
        let (trained, run) = (self.habits(committed), committed.habits);
        let expected = (f64::from(trained.without_prose) + 0.5) / (f64::from(trained.turns) + 1.0);
        blend(expected, run.without_prose, run.turns)
    }

    /// The chance that the actor's next calls come without reasoning. There is none to give if the
    /// actor never reasoned in training, since reasoning is a setting that this run may have turned on.
    pub(super) fn no_reasoning(&self, committed: &History) -> Option<f64> {
        let (trained, run) = (self.habits(committed), committed.habits);
        (trained.without_reasoning < trained.turns).then(|| {
            let expected = f64::from(trained.without_reasoning) / f64::from(trained.turns);
            blend(expected, run.without_reasoning, run.turns)
        })
    }

    fn habits(&self, history: &History) -> Habits {
        self.habits.get(&history.actor).or(self.habits.get(&0)).copied().unwrap_or_default()
    }
}

/// Joins the share that training leads one to expect with `count` of the run's `turns` so far.
fn blend(expected: f64, count: u32, turns: u32) -> f64 {
    (f64::from(count) + expected * WEIGHT_OF_TRAINING) / (f64::from(turns) + WEIGHT_OF_TRAINING)
}

/// In the order of their groups.
fn examples(runs: &[TrainingRun<'_>]) -> Vec<Example> {
    let mut groups: BTreeMap<(&str, usize), Vec<&Trajectory>> = BTreeMap::new();
    let has_few_groups =
        std::collections::BTreeSet::from_iter(runs.iter().map(|run| &run.group)).len() < PARTS;
    for (number, run) in runs.iter().enumerate() {
        groups
            .entry((&run.group, if has_few_groups { number } else { 0 }))
            .or_default()
            .push(run.trajectory);
    }
    let mut examples = Vec::new();
    for (group, trajectory) in
        groups.values().enumerate().flat_map(|(group, runs)| runs.iter().map(move |it| (group, it)))
    {
        let mut history = History::new(trajectory.model.as_deref());
        for turn in &trajectory.turns {
            let digest = Arc::new(Digest::new(turn.clone().into()));
            if turn.speaker == Speaker::Actor {
                examples.push(Example::new(group, history.clone(), &digest));
            }
            history.push(digest);
        }
    }
    examples
}

impl Example {
    fn new(group: usize, history: History, next: &Digest) -> Self {
        let (values, kinds) = (Values::new(&history), kinds_key(next.turn.calls()));
        let fits = templates::fits(&Vec::from_iter(next.turn.calls()), &values);
        let mut holes = Vec::new();
        for fit in &fits {
            for (number, filling) in fit.fillings.iter().enumerate().take(fit.template.holes()) {
                let mut derivations: Vec<_> = values
                    .paths(0)
                    .flat_map(|path| Derivation::between(path.text, filling))
                    .collect();
                derivations.sort();
                derivations.dedup();
                let (template, slot) = (key(&fit.template), fit.template.slot(number));
                holes.push(Hole {
                    template,
                    slot,
                    filling: filling.clone(),
                    is_mentioned: values.has(filling),
                    derivations,
                });
            }
        }
        let templates: Vec<_> = fits.into_iter().map(|fit| fit.template).collect();
        let repeat =
            history.turns.iter().any(|it| it.calls == next.calls).then(|| repeat_key(kinds));
        let varied = variations(&history).into_iter().filter(|it| next.turn.calls().eq([&it.0]));
        let mut descriptions: Vec<_> = [next.calls, kinds]
            .into_iter()
            .chain(repeat)
            .chain(varied.map(|(_, way, _)| way.key()))
            .chain(templates.iter().map(key))
            .collect();
        descriptions.sort_unstable();
        descriptions.dedup();
        Self {
            group,
            facts: facts(&history),
            history,
            turn: next.turn.clone(),
            calls: next.calls,
            templates,
            holes,
            descriptions,
        }
    }
}

/// In how many groups something occurs, given that they come one after another.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Support {
    groups: usize,
    last: Option<usize>,
}

impl Support {
    pub(super) fn add(&mut self, group: usize) {
        self.groups += usize::from(self.last.replace(group) != Some(group));
    }

    pub(super) fn count(
        examples: &[&Example],
        key: impl Fn(&Example) -> Key,
    ) -> BTreeMap<Key, Self> {
        let mut counts: BTreeMap<Key, Self> = BTreeMap::new();
        examples
            .iter()
            .for_each(|example| counts.entry(key(example)).or_default().add(example.group));
        counts
    }

    /// Those that occur in two groups or more, the commonest first.
    pub(super) fn commonest<T>(
        counts: impl IntoIterator<Item = (T, Self)>,
        limit: usize,
    ) -> Vec<T> {
        let mut counts: Vec<_> = counts.into_iter().filter(|it| it.1.groups >= 2).collect();
        counts.sort_by_key(|it| std::cmp::Reverse(it.1.groups));
        counts.into_iter().take(limit).map(|it| it.0).collect()
    }
}

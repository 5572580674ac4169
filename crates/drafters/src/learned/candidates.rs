//! Gathers every source's proposals for the next turn, and what each source says of each proposal.

use runahead_trajectory::{Call, Speaker};
use rustc_hash::FxHashMap;

use super::context::{Context, Odds, sigmoid};
use super::dataflow::Dataflow;
use super::digest::calls_key;
use super::episodes::Episodes;
use super::facts::Facts;
use super::features::{Candidate, FEATURES, Feature, describe_past, followed, set_priors};
use super::filling::Filler;
use super::history::History;
use super::model::{Example, Source, Support};
use super::tokens::{self, Key, key};
use super::transitions::Transitions;
use super::values::Values;
use super::variations::{Variation, variations};

/// How many whole turns and kinds of turn are known by heart.
const TURNS: usize = 128;
const KINDS: usize = 48;

/// How many proposals each source makes.
const PROPOSALS: usize = 8;
const REPEATS: usize = 14;

/// The sources, trained on one set of runs.
pub(super) struct Sources {
    enabled: Vec<Source>,
    /// Every short turn of training, by its key.
    turns: FxHashMap<Key, Vec<Call>>,
    common_turns: Vec<Key>,
    transitions: Transitions,
    episodes: Episodes,
    context: Context,
    dataflow: Dataflow,
}

impl Sources {
    pub(super) fn train(examples: &[&Example], enabled: &[Source]) -> Self {
        let only = |source| if enabled.contains(&source) { examples } else { &[] };
        let commonest = |keys: fn(&Example) -> Key, limit| {
            Support::commonest(Support::count(examples, keys), limit)
        };
        let short = examples
            .iter()
            .filter(|it| it.turn.calls().all(|call| call.arguments_text().len() <= 2000));
        let turns: FxHashMap<_, _> =
            short.map(|it| (it.calls, it.turn.calls().cloned().collect())).collect();
        let common_turns = commonest(|it| it.calls, TURNS);
        let kinds = commonest(|it| kinds_key(it.turn.calls()), KINDS);
        let dataflow = Dataflow::train(only(Source::Dataflow));
        let repeats = kinds.iter().map(|&kinds| repeat_key(kinds));
        let descriptions = common_turns
            .iter()
            .chain(&kinds)
            .copied()
            .chain(repeats)
            .chain(Variation::ALL.map(Variation::key))
            .chain(dataflow.templates.iter().map(|it| it.0));
        let is_weighed = enabled.contains(&Source::Context) || enabled.contains(&Source::Dataflow);
        let context = Context::train(
            if is_weighed { examples } else { &[] },
            descriptions.filter(|_| is_weighed),
        );
        let (transitions, episodes) = (
            Transitions::train(only(Source::Transitions)),
            Episodes::train(only(Source::Episodes)),
        );
        Self {
            enabled: enabled.into(),
            turns,
            common_turns,
            transitions,
            episodes,
            context,
            dataflow,
        }
    }

    pub(super) fn propose(&self, history: &History, facts: &Facts) -> Vec<Candidate> {
        let (forecast, recall, odds) = (
            self.transitions.forecast(history),
            self.episodes.recall(history, facts),
            self.context.odds(facts),
        );
        let by_context = self.enabled.contains(&Source::Context);
        let chance = |description| odds.of(description).filter(|_| by_context).map_or(0.0, sigmoid);
        let mut proposals = Proposals::default();
        let weighed = self.common_turns.iter().map(|&turn| (turn, chance(turn)));
        for likely in [best(forecast.chances.clone()), best(recall.votes.clone()), best(weighed)] {
            for calls in likely.iter().filter_map(|turn| self.turns.get(turn)) {
                proposals.entry(calls.clone());
            }
        }
        self.propose_by_dataflow(history, &odds, &mut proposals);
        if self.enabled.contains(&Source::Repeats) {
            propose_repeats(history, &chance, &mut proposals);
        }
        let mut candidates = proposals.0;
        for candidate in &mut candidates {
            let (id, kinds) = (candidate.id, kinds_key(&candidate.calls));
            candidate.set(Feature::Transition, forecast.chances.get(&id).copied().unwrap_or(0.0));
            candidate.set(Feature::TransitionDepth, forecast.depth as f32);
            candidate.set(Feature::Vote, recall.votes.get(&id).copied().unwrap_or(0.0));
            candidate.set(Feature::Likeness, recall.likeness);
            candidate.set(Feature::ExactChance, chance(id));
            candidate.set(Feature::KindChance, chance(kinds));
            candidate.set(Feature::Calls, candidate.calls.len() as f32);
            candidate.set(
                Feature::Length,
                candidate.calls.iter().map(|it| it.arguments_text().len() as f32).sum(),
            );
            candidate.set(Feature::LastFailed, history.at(0, |it| it.failed.into()) as f32);
            if self.enabled.contains(&Source::Repeats) {
                describe_past(candidate, history);
            }
            if self.enabled.contains(&Source::Suppression) {
                let (hits, all) = followed(history, id, |it| it.kinds);
                candidate.set(Feature::Misses, all - hits);
            }
            if candidate.get(Feature::TimesMade) > 0.0 {
                candidate.set(Feature::RepeatChance, chance(repeat_key(kinds)));
            }
        }
        set_priors(&mut candidates);
        candidates
    }

    fn propose_by_dataflow(&self, history: &History, odds: &Odds<'_>, proposals: &mut Proposals) {
        let templates = &self.dataflow.templates;
        let chance = |number: usize| odds.of(templates[number].0).map_or(0.0, sigmoid);
        let likely = best((0..templates.len()).map(|number| (number as Key, chance(number))));
        let Some(values) = likely.first().map(|_| Values::new(history)) else { return };
        let mut filler = Filler::new(&self.dataflow, &values);
        for number in likely.into_iter().map(|it| it as usize) {
            for (calls, filling) in filler.fill(&templates[number].1) {
                let candidate = proposals.entry(calls);
                if chance(number) * filling > candidate.get(Feature::DataflowChance) {
                    candidate.set(Feature::DataflowChance, chance(number) * filling);
                    candidate.set(Feature::TemplateChance, chance(number));
                    candidate.set(Feature::FillingChance, filling);
                }
            }
        }
    }
}

#[derive(Default)]
struct Proposals(Vec<Candidate>);

impl Proposals {
    fn entry(&mut self, calls: Vec<Call>) -> &mut Candidate {
        let id = calls_key(Speaker::Actor, &calls);
        let position = self.0.iter().position(|it| it.id == id).unwrap_or_else(|| {
            self.0.push(Candidate { id, calls, features: [0.0; FEATURES] });
            self.0.len() - 1
        });
        &mut self.0[position]
    }
}

fn best(chances: impl IntoIterator<Item = (Key, f32)>) -> Vec<Key> {
    let mut chances: Vec<_> = chances.into_iter().filter(|it| it.1 > 0.002).collect();
    chances.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    chances.into_iter().take(PROPOSALS).map(|it| it.0).collect()
}

/// The run's own recent turns, as they were and varied.
fn propose_repeats(history: &History, chance: &dyn Fn(Key) -> f32, proposals: &mut Proposals) {
    let limit = proposals.0.len() + REPEATS;
    let turns = history.turns.iter().filter(|it| it.is_actors() && !it.each_call.is_empty());
    let is_short = |call: &Call| call.arguments_text().len() <= 400;
    for digest in turns.filter(|it| it.turn.calls().all(is_short)) {
        if proposals.0.len() < limit {
            proposals.entry(digest.turn.calls().cloned().collect());
        }
    }
    for (call, way, age) in variations(history).into_iter().rev() {
        let candidate = proposals.entry(vec![call]);
        candidate.set(Feature::Variation, f32::from(way as u8));
        candidate.set(Feature::VariationChance, chance(way.key()));
        candidate.set(Feature::AgeOfOriginal, age as f32);
    }
}

pub(super) fn kinds_key<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Key {
    let mut kinds: Vec<_> = calls.into_iter().map(tokens::kind).collect();
    let is_several = kinds.len() > 1;
    kinds.dedup();
    key(("kinds", kinds, is_several))
}

/// Describes a turn of these kinds that repeats an earlier one exactly.
pub(super) fn repeat_key(kinds: Key) -> Key {
    key(("repeat", kinds))
}

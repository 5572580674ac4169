//! Counts which turn followed the last few calls and their results, and backs off from long contexts
//! to short ones.

use rustc_hash::FxHashMap;

use super::history::History;
use super::model::Example;
use super::tokens::{Key, key};

/// How many followers of one context are kept.
const FOLLOWERS: usize = 12;

#[derive(Default)]
pub(super) struct Transitions(FxHashMap<Key, Followers>);

#[derive(Default)]
struct Followers {
    total: f32,
    /// How many different turns followed. The more, the likelier a new one.
    variety: f32,
    counts: Vec<(Key, f32)>,
}

/// The chance of each next turn, and how specific the longest context was that training had seen.
pub(super) struct Forecast {
    pub(super) chances: FxHashMap<Key, f32>,
    pub(super) depth: usize,
}

impl Transitions {
    pub(super) fn train(examples: &[&Example]) -> Self {
        let mut counts: FxHashMap<Key, FxHashMap<Key, f32>> = FxHashMap::default();
        for example in examples {
            for context in contexts(&example.history) {
                *counts.entry(context).or_default().entry(example.calls).or_default() += 1.0;
            }
        }
        let followers = |counts: FxHashMap<Key, f32>| {
            let (total, variety, mut counts) =
                (counts.values().sum(), counts.len() as f32, Vec::from_iter(counts));
            counts.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
            counts.truncate(FOLLOWERS);
            Followers { total, variety, counts }
        };
        Self(counts.into_iter().map(|(context, counts)| (context, followers(counts))).collect())
    }

    /// Witten-Bell interpolation.
    pub(super) fn forecast(&self, history: &History) -> Forecast {
        let mut forecast = Forecast { chances: FxHashMap::default(), depth: 0 };
        for followers in contexts(history).iter().filter_map(|context| self.0.get(context)) {
            let whole = followers.total + 1.5 * followers.variety;
            forecast
                .chances
                .values_mut()
                .for_each(|chance| *chance *= 1.0 - followers.total / whole);
            followers.counts.iter().for_each(|(turn, count)| {
                *forecast.chances.entry(*turn).or_default() += count / whole
            });
            forecast.depth += 1;
        }
        forecast
    }
}

/// From the most general to the most specific.
fn contexts(history: &History) -> [Key; 7] {
    let calls = |age| history.at(age, |it| it.calls);
    let outcome = |age| history.at(age, |it| it.outcome);
    [
        key((0, history.at(0, |it| it.kinds))),
        key((1, calls(0))),
        key((2, outcome(0))),
        key((3, outcome(0), history.actor)),
        key((4, outcome(0), calls(1))),
        key((5, outcome(0), history.actor, history.task_key())),
        key((6, outcome(0), outcome(1), calls(2), history.actor)),
    ]
}

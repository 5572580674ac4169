//! Guesses what a call will return, so that lookahead need not wait for a slow one.

use runahead_engine::Guess;
use runahead_trajectory::{Call, Observation};
use rustc_hash::FxHashMap;

use super::history::History;
use super::model::Example;
use super::tokens::{self, Key, key};

/// A long output is never byte for byte the same twice.
const LONGEST: usize = 8000;

/// In each context: the commonest result, and the chance that it comes again.
#[derive(Default)]
pub(super) struct Results(FxHashMap<Key, (Observation, f64)>);

impl Results {
    pub(super) fn train(examples: &[&Example]) -> Self {
        let mut seen: FxHashMap<Key, FxHashMap<&Observation, f64>> = FxHashMap::default();
        for example in examples {
            for (action, result) in
                example.turn.actions.iter().filter_map(|it| Some((it, it.result.as_ref()?)))
            {
                for context in contexts(&example.history, &action.call) {
                    *seen.entry(context).or_default().entry(result).or_default() += 1.0;
                }
            }
        }
        let commonest = |(context, counts): (Key, FxHashMap<&Observation, f64>)| {
            let (&result, count) = counts
                .iter()
                .max_by(|a, b| a.1.total_cmp(b.1).then(a.0.content.cmp(&b.0.content)))?;
            let chance = count / (counts.values().sum::<f64>() + 1.0);
            (result.content.len() <= LONGEST).then(|| (context, (result.clone(), chance)))
        };
        Self(seen.into_iter().filter_map(commonest).collect())
    }

    pub(super) fn guess(&self, history: &History, calls: &[Call]) -> Option<Guess> {
        let guesses: Vec<_> =
            calls.iter().map(|call| self.guess_one(history, call)).collect::<Option<_>>()?;
        Some(Guess {
            chance: guesses.iter().map(|it| it.1).product(),
            results: guesses.into_iter().map(|it| it.0).collect(),
        })
    }

    fn guess_one(&self, history: &History, call: &Call) -> Option<(Observation, f64)> {
        let mut earlier = history
            .turns
            .iter()
            .flat_map(|it| &it.turn.actions)
            .filter(|it| it.call == *call)
            .filter_map(|it| it.result.as_ref());
        // What it returned last time, trusted as far as it has repeated itself in this run.
        let again = earlier.next().map(|last| {
            let (same, all) = earlier.fold((0.0, 0.0), |(same, all), it| {
                (same + f64::from(u8::from(it == last)), all + 1.0)
            });
            (last.clone(), (same + 0.6) / (all + 2.0))
        });
        let learned =
            contexts(history, call).into_iter().filter_map(|context| self.0.get(&context).cloned());
        learned.chain(again).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn contexts(history: &History, call: &Call) -> [Key; 5] {
    let outcome = |age| history.at(age, |it| it.outcome);
    let (kind, call) = (tokens::kind(call), key(call));
    [
        kind,
        call,
        key((call, history.task_key())),
        key((call, outcome(0))),
        key((call, outcome(0), outcome(1))),
    ]
}

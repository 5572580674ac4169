//! Guesses what a call will return, so that lookahead need not wait for a slow one.

use runahead_engine::Guess;
use runahead_trajectory::{Call, Observation};
use rustc_hash::FxHashMap;

use super::examples::Example;
use super::history::History;
use super::tokens::{self, Key, key};

/// A longer result is not kept, because it is never the same twice, byte for byte.
const LONGEST: usize = 8000;

pub(super) struct Results {
    /// Each context has its commonest result, and the chance that this result comes again.
    by_context: FxHashMap<Key, (Observation, f64)>,
}

impl Results {
    pub(super) fn train(examples: &[&Example]) -> Self {
        let mut seen: FxHashMap<Key, FxHashMap<&Observation, u32>> = FxHashMap::default();
        for example in examples {
            for action in &example.turn.actions {
                let Some(result) = &action.result else { continue };
                for context in contexts(&example.history, &action.call) {
                    *seen.entry(context).or_default().entry(result).or_default() += 1;
                }
            }
        }
        let commonest = seen.into_iter().filter_map(|(context, counts)| {
            let (&result, &count) =
                counts.iter().max_by_key(|&(result, count)| (count, &result.content))?;
            let chance = f64::from(count) / f64::from(counts.values().sum::<u32>() + 1);
            (result.content.len() <= LONGEST).then(|| (context, (result.clone(), chance)))
        });
        Self { by_context: commonest.collect() }
    }

    /// Guesses the results of all the calls, or returns `None` if one of them has no guess.
    pub(super) fn guess(&self, history: &History, calls: &[Call]) -> Option<Guess> {
        let guesses = calls.iter().map(|call| self.guess_one(history, call));
        let (results, chances): (_, Vec<f64>) = guesses.collect::<Option<_>>()?;
        Some(Guess { results, chance: chances.iter().product() })
    }

    fn guess_one(&self, history: &History, call: &Call) -> Option<(Observation, f64)> {
        let actions = history.turns.iter().flat_map(|digest| &digest.turn.actions);
        let same_call = actions.filter(|action| action.call == *call);
        let earlier = Vec::from_iter(same_call.flat_map(|action| &action.result));
        // The call's last result is trusted as far as it has repeated itself in this run.
        let again = earlier.split_first().map(|(&last, older)| {
            let same = older.iter().filter(|&&result| result == last).count();
            (last.clone(), (same as f64 + 0.6) / (older.len() as f64 + 2.0))
        });
        let learned = contexts(history, call).map(|context| self.by_context.get(&context).cloned());
        learned.into_iter().flatten().chain(again).max_by(|(_, a), (_, b)| a.total_cmp(b))
    }
}

fn contexts(history: &History, call: &Call) -> [Key; 5] {
    let outcome = |age| history.at(age, |turn| turn.outcome);
    let (kind, call) = (tokens::kind(call), key(call));
    [
        kind,
        call,
        key((call, history.task_key())),
        key((call, outcome(0))),
        key((call, outcome(0), outcome(1))),
    ]
}

#[cfg(test)]
mod tests {
    use runahead_trajectory::Turn;

    use super::super::tests::{calls, examples_of, history, step, user};
    use super::*;

    fn guess(runs: Vec<Vec<Turn>>, before: &[Turn], tools: &[&str]) -> Option<(String, f64)> {
        let calls = Vec::from_iter(tools.iter().flat_map(|tool| calls(&step(tool, ""))));
        let results = Results::train(&Vec::from_iter(&examples_of(runs)));
        let guess = results.guess(&history(before.to_vec()), &calls)?;
        Some((guess.results.iter().map(|result| &*result.content).collect(), guess.chance))
    }

    #[test]
    fn the_turn_before_decides_between_two_results() {
        let run = |(first, result)| vec![step(first, ""), step("probe", result)];
        let runs = [("mend", "up"), ("wait", "down")].repeat(3).into_iter().map(run).collect();
        assert_eq!(guess(runs, &[step("wait", "")], &["probe"]), Some(("down".into(), 0.75)));
    }

    #[test]
    fn a_result_is_trusted_more_when_it_has_repeated_itself() {
        let after = |results: [&str; 3]| {
            guess(vec![], &results.map(|result| step("probe", result)), &["probe"]).unwrap()
        };
        assert_eq!(after(["a", "b", "c"]), ("c".into(), 0.15));
        assert_eq!(after(["c", "c", "c"]), ("c".into(), 0.65));
    }

    #[test]
    fn every_call_needs_a_guess_and_their_chances_multiply() {
        let long = "x".repeat(LONGEST + 1);
        let runs =
            || vec![vec![user("go"), step("one", "1"), step("two", "2"), step("dump", &long)]];
        assert_eq!(guess(runs(), &[], &["one", "two"]), Some(("12".into(), 0.25)));
        assert_eq!(guess(runs(), &[], &["one", "dump"]), None);
    }
}

//! Scores a drafter apart from the method.
//!
//! The engine asks the drafter only about the turns that the method can use, and often about
//! guessed histories. Its hits would therefore change with the depth and the slots. Here the drafter
//! is asked once before each turn, about the real history, and off the clock.

use std::collections::HashSet;
use std::sync::Arc;

use runahead_engine::Draft;
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::{Call, Speaker, Turn};

/// Returns, for each of the actor's turns with calls, their place among the guesses. The drafter
/// must be new, and must return its drafts at once.
pub(crate) fn ranks(drafter: &mut dyn Drafter, turns: &[Turn]) -> Vec<Option<usize>> {
    let (mut ranks, mut drafts) = (Vec::new(), Vec::new());
    for turn in turns {
        let calls = Vec::from_iter(turn.calls().cloned());
        if turn.speaker == Speaker::Actor {
            drafts.extend(drafter.draft(&DraftRequest::default()));
            ranks.extend((!calls.is_empty()).then(|| rank(&calls, &drafts)));
        }
        // The rest of a chain that has come true so far is a guess of the next turn.
        drafts.retain_mut(|Draft { turns: chain, .. }| {
            turn.speaker == Speaker::Actor && !chain.is_empty() && chain.remove(0).calls == calls
        });
        // A drafter is never told a turn's latency in a run.
        drafter.commit(&Arc::new(Turn { seconds: None, ..turn.clone() }));
    }
    ranks
}

/// Drafts that begin with the same calls count as one guess, at the highest of their chances.
fn rank(calls: &[Call], drafts: &[Draft]) -> Option<usize> {
    let mut guesses = Vec::from_iter(drafts.iter().filter_map(|draft| draft.turns.first()));
    guesses.retain(|guess| !guess.calls.is_empty());
    guesses.sort_by(|one, other| other.chance.total_cmp(&one.chance));
    let before = &guesses[..guesses.iter().position(|guess| guess.calls == calls)?];
    Some(before.iter().map(|guess| &guess.calls).collect::<HashSet<_>>().len())
}

//! A small model that drafts chains of calls, with the memories in its prompt.

use std::fmt::Write;

use runahead_engine::{Drafter, RequestId};
use runahead_models::{Message, Mode};
use runahead_trajectory::Call;

use super::Adviser;
use crate::prompter::Prompter;

/// It sees the task and so many of the newest messages.
const RECENT: usize = 6;
const LONGEST_CHAIN: usize = 4;
const SHOWN: usize = 4;

pub(crate) struct SmallModel {
    pub(crate) prompter: Prompter,
    /// Transitions and similar episodes, with repeated misses suppressed.
    pub(crate) memories: Box<dyn Drafter>,
}

impl SmallModel {
    pub(super) fn guess(
        &mut self,
        id: RequestId,
        history: &[Message],
        adviser: Adviser,
    ) -> impl Future<Output = ()> + use<> {
        let recent = history.iter().skip(history.len().saturating_sub(RECENT).max(1));
        let mut messages = Vec::from_iter(history.iter().take(1).chain(recent).cloned());
        // Another model's reasoning is signed for that model alone.
        for message in &mut messages {
            if let Message::Assistant { reasoning, .. } = message {
                *reasoning = None;
            }
        }
        messages.push(Message::User(self.instruction(&adviser.record().misses)));
        let (request, prompter) =
            (self.prompter.request(&messages, Mode::Free), self.prompter.clone());
        async move {
            if let Some(answer) = adviser.ask(&prompter, request).await {
                adviser.offer(
                    id,
                    answer.calls.into_iter().take(LONGEST_CHAIN).map(|it| vec![it]).collect(),
                );
            }
        }
    }

    fn instruction(&mut self, misses: &[(Call, Call)]) -> String {
        let short = |call: &Call| call.to_string().chars().take(200).collect::<String>();
        let mut text = format!(
            "Make the next tool calls for this task, in order, up to {LONGEST_CHAIN}. Write nothing else."
        );
        for turn in self.memories.draft(&[]).iter().filter_map(|it| it.turns.first()).take(SHOWN) {
            let calls = Vec::from_iter(turn.calls.iter().map(short)).join(", ");
            let _ = write!(
                text,
                "\nIn similar moments {calls} came next, {:.0}% of the time.",
                turn.chance * 100.0
            );
        }
        for (guess, actual) in misses.iter().rev().take(SHOWN) {
            let _ =
                write!(text, "\nEarlier you guessed {}, but {} came.", short(guess), short(actual));
        }
        text
    }
}

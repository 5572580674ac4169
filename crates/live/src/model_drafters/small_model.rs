//! Asks a small model for chains of calls. Its prompt says what followed similar moments in earlier
//! runs.

use std::sync::Arc;

use runahead_models::{Message, Mode};
use runahead_runtime::{DraftRequest, Drafter, lock};
use runahead_trajectory::{Call, Turn};

use super::model::{DraftingModel, Role};

/// The model sees the task, and this many of the newest messages.
const RECENT_MESSAGES: usize = 6;
const LONGEST_CHAIN: usize = 4;
/// The model is shown this many memories, and as many of its own misses.
const MOST_HINTS: usize = 4;

pub(crate) struct SmallModel {
    pub(crate) model: DraftingModel,
    /// This drafter's guesses go into the model's prompt.
    pub(crate) memories: Box<dyn Drafter>,
}

impl SmallModel {
    pub(crate) const ROLE: Role = Role { name: "the drafter model", prior: 0.3 };

    fn instruction(&mut self) -> String {
        let short = |call: &Call| call.to_string().chars().take(200).collect::<String>();
        let mut text = format!(
            "Make the next tool calls for this task, in order, up to {LONGEST_CHAIN}. Write nothing else."
        );
        let memories = self.memories.draft(&DraftRequest::default());
        for turn in memories.iter().filter_map(|draft| draft.turns.first()).take(MOST_HINTS) {
            let calls = Vec::from_iter(turn.calls.iter().map(short)).join(", ");
            let percent = turn.chance * 100.0;
            text += &format!("\nIn similar moments {calls} came next, {percent:.0}% of the time.");
        }
        for (guess, actual) in lock(&self.model.score).misses.iter().rev().take(MOST_HINTS) {
            text += &format!("\nEarlier you guessed {}, but {} came.", short(guess), short(actual));
        }
        text
    }
}

impl Drafter for SmallModel {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.model.judge(turn);
        self.memories.commit(turn);
    }

    fn draft_beside_actor(&mut self, request: &DraftRequest) {
        let (history, _) = self.model.feed.latest();
        let recent = history.iter().skip(history.len().saturating_sub(RECENT_MESSAGES).max(1));
        let mut messages = Vec::from_iter(history.iter().take(1).chain(recent).cloned());
        // Another model's reasoning is signed for that model alone.
        for message in &mut messages {
            if let Message::Assistant { reasoning, .. } = message {
                *reasoning = None;
            }
        }
        messages.push(Message::User(self.instruction()));
        let (model, own) = (self.model.clone(), request.clone());
        self.model.spawn(request, async move {
            if let Some(answer) = model.ask(&own, &messages, Mode::Free).await {
                let chain = answer.calls.into_iter().take(LONGEST_CHAIN).map(|call| vec![call]);
                model.offer(&own, chain.collect());
            }
        });
    }
}

//! Records a conversation's turns, and hands them to the trainer and to the store.

use std::sync::Arc;

use runahead_engine::Input;
use runahead_runtime::{Dispatcher, lock};
use runahead_trajectory::{Action, Turn};

use super::Conversation;
use crate::transcript::Transcript;

impl Conversation {
    pub(super) fn end_turn(&mut self) {
        self.time_last_turn();
        (self.driver.tools.awaited, self.is_between_turns) = (None, true);
    }

    pub(super) fn time_last_turn(&mut self) {
        let last = self.driver.transcript.run.turns.last_mut();
        if let (Some(turn), Some(outcome)) = (last, &self.latest.outcome) {
            let usage = outcome.answer.as_ref().and_then(|answer| answer.usage);
            turn.seconds = Some(outcome.took.as_secs_f64());
            (turn.prompt_tokens, turn.completion_tokens) =
                usage.map(|usage| (usage.prompt_tokens, usage.completion_tokens)).unzip();
        }
    }

    /// Commits a turn that did not pass through the engine.
    pub(super) fn commit(&mut self, turn: Turn) {
        Dispatcher::commit(&Arc::new(turn.clone()), &mut self.driver);
        self.driver.transcript.add(turn);
    }

    pub(super) fn train(&self) {
        if self.shared.looks_ahead {
            let Transcript { run, inherited, .. } = &self.driver.transcript;
            self.shared.trainer.note(self.latest.request.tenant, self.number, run, *inherited);
        }
    }

    pub(super) fn close(mut self) {
        self.shared.router.remove(&self.channel);
        self.tell(Input::End);
        // Many agents end on a call, whose result no request brings.
        let answer = self.latest.answer().cloned();
        if let Some(answer) = answer.filter(|_| !self.is_between_turns) {
            let reasoning = self.reply(&answer).reasoning;
            let actions = answer.calls.into_iter().map(|call| Action::new(call, None)).collect();
            self.commit(Turn { text: answer.text, reasoning, actions, ..Turn::default() });
            self.end_turn();
            self.train();
        }
        let mut store = lock(&self.shared.store);
        store.close(self.number, self.driver.transcript.totals);
        self.driver.transcript.store(&mut store, &self.shared.settings);
    }
}

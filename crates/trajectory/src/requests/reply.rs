//! Holds one reply of the model with its calls, for logs that say when each began and ended.

use runahead_wire::message::Usage;

use crate::Call;
use crate::conversation::{Conversation, Outcome, later};
use crate::timing::{Time, duration};

#[derive(Default)]
pub(crate) struct Reply {
    pub requested: Time,
    pub completed: Time,
    /// This is the latency that the log states, without any wait for a rate limit.
    pub latency: Option<f64>,
    pub text: String,
    pub has_reasoning: bool,
    pub usage: Usage,
    pub calls: Vec<TimedCall>,
}

pub(crate) struct TimedCall {
    pub id: Option<String>,
    pub call: Call,
    pub started: Time,
    pub ended: Time,
    pub outcome: Option<Outcome>,
}

impl TimedCall {
    pub(crate) fn new(id: Option<&str>, call: Call) -> Self {
        Self { id: id.map(str::to_owned), call, started: None, ended: None, outcome: None }
    }

    /// Notes that the tool ran a subagent, whose time is in the turns and calls of its own run.
    pub(crate) fn note_subagent(&mut self) {
        self.ended = self.started;
    }
}

impl Reply {
    pub(crate) fn add_to(self, conversation: &mut Conversation) {
        conversation.tick(self.requested);
        conversation.begin_reply(None, self.completed);
        conversation.say(&self.text, self.completed);
        conversation.note_reasoning(self.has_reasoning);
        conversation.count(self.usage);
        conversation.state_latency(self.latency);

        // The log's own ids may be absent or repeated, so each result is paired by its position.
        let positions = (0..self.calls.len()).map(|position| position.to_string());
        let calls = Vec::from_iter(positions.zip(self.calls));
        for (position, timed) in &calls {
            conversation.call(Some(position), timed.call.clone());
        }
        for (position, TimedCall { started, ended, outcome, .. }) in calls {
            let Some(outcome) = outcome else { continue };
            // What a call did while the reply was still arriving lies within the model's time.
            let [started, ended] = [started, ended].map(|at| at.and(later(at, self.completed)));
            // This is not rounded, or the call could seem to have begun before the reply ended.
            let seconds = started.zip(ended).and_then(|(started, ended)| duration(ended - started));
            let outcome = Outcome { seconds, ..outcome };
            conversation.answer(Some(&position), ended, |_| outcome);
        }
    }
}

//! The model as the engine sees it.

mod between;
mod compaction;
mod limits;
mod requests;
mod user;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use runahead_engine::{Input, Reply, RequestId};
use runahead_models::{Answer, Error, Mode, Stop};
use runahead_runtime::{Actor, Failure, Interrupt, Mailbox, Next, Poll};
use runahead_trajectory::{Observation, Turn};
use tokio::runtime::Handle;
use tracing::span::EnteredSpan;

use crate::conversation::Conversation;
use crate::gate::{Gate, Ruling};
use crate::journal::Entry;
use crate::model_drafters::ActorFeed;
use crate::options::Limits;
use crate::prompter::Prompter;
use crate::status::{End, Status};
pub(crate) use requests::Requests;
pub use user::Typed;
pub(crate) use user::User;

pub(crate) struct LiveActor {
    pub(crate) conversation: Conversation,
    pub(crate) prompter: Prompter,
    pub(crate) feed: ActorFeed,
    pub(crate) requests: Requests,
    pub(crate) gate: Rc<Gate>,
    pub(crate) limits: Limits,
    pub(crate) hook: Option<String>,
    pub(crate) user: User,
    /// Counts what may have written where an MCP server reads.
    pub(crate) writes: Rc<Cell<u64>>,
    pub(crate) is_exact: bool,
    pub(crate) runtime: Handle,
    pub(crate) interrupt: Interrupt,
    pub(crate) mailbox: Mailbox,
    pub(crate) progress: Progress,
}

#[derive(Default)]
pub(crate) struct Progress {
    end: Option<End>,
    /// The limits have yet to see it.
    has_new_turn: bool,
    context_used: u64,
    /// How many turns the engine has committed. The conversation also has the one being served.
    committed: usize,
    /// The innermost last.
    spans: Vec<EnteredSpan>,
}

impl LiveActor {
    /// Counts the drafters' last tokens. Returns how the run ended, if it knows.
    pub(crate) fn close(&mut self) -> Option<End> {
        self.conversation.spent.drafters = self.feed.tokens();
        self.leave_spans();
        self.progress.end.take()
    }

    fn leave_spans(&mut self) {
        while self.progress.spans.pop().is_some() {}
    }

    fn fail(&mut self, end: End) -> Failure {
        Failure::new(&self.progress.end.insert(end).1)
    }

    /// The committed path's own request has failed.
    fn recover(&mut self, id: RequestId, error: &Error) -> Result<(), Failure> {
        if matches!(error, Error::ContextExceeded(_)) && self.compact()? {
            // This voids the request too, so the engine asks again.
            self.mailbox.send(Input::Steer);
            return Ok(());
        }
        let cause = self.fail(Status::of(error)).to_string();
        self.mailbox.send(Input::Answered(id, Err(cause)));
        Ok(())
    }

    fn enter_next_call(&mut self) {
        self.progress.spans.truncate(1);
        if let Some(action) = self.conversation.open_call() {
            self.progress
                .spans
                .push(tracing::info_span!("tool", name = action.call.name()).entered());
        }
    }
}

impl Actor for LiveActor {
    fn next(&mut self) -> Result<Next, Failure> {
        self.leave_spans();
        self.between_turns()
    }

    fn ask(&mut self, id: RequestId, ahead: &[Arc<Turn>], _: Duration) {
        let messages = self.conversation.messages(self.progress.committed, ahead);
        let request = self.prompter.request(&messages, Mode::Free);
        let written = ahead.is_empty().then(|| self.feed.publish(messages));
        let on_text = move |text: &str| {
            written.iter().for_each(|written| written.send_modify(|so_far| so_far.push_str(text)))
        };
        self.requests.send(id, request, !ahead.is_empty(), on_text, &mut self.conversation.spent);
    }

    fn cancel(&mut self, id: RequestId, _: Duration) {
        self.requests.cancel(id);
    }

    fn poll(&mut self, _: Duration) -> Poll {
        match self.requests.collect(&mut self.conversation.spent) {
            Some((id, _, Ok(Answer { text, calls, reasoning, .. }))) => {
                let reasoning = reasoning.clone().map(Arc::new);
                return Poll::Ready(
                    id,
                    Reply { text: text.clone(), reasoning, calls: calls.clone() },
                );
            }
            Some((id, true, Err(error))) => {
                self.mailbox.send(Input::Answered(id, Err(error.to_string())))
            }
            Some((id, false, Err(error))) => {
                self.recover(id, &error).unwrap_or_else(|it| self.mailbox.fail(it))
            }
            None => {}
        }
        Poll::Idle
    }

    fn confirm(&mut self, id: RequestId) -> Result<(), Failure> {
        let sent = self.requests.confirm(id, &mut self.conversation.spent);
        let (answer, sent) = sent
            .and_then(|mut it| Some((it.answer.take()?, it)))
            .expect("only an answer is confirmed");
        // The engine has proved this already. It is checked again on the very bytes that were sent.
        if self.is_exact && sent.is_early {
            let serial = self
                .prompter
                .request(&self.conversation.messages(self.progress.committed, &[]), Mode::Free);
            if serial.body() != sent.request.body() {
                return Err(Failure::new(
                    "a lookahead's prompt was not the serial one; this is a bug in runahead",
                ));
            }
        }
        if self.is_exact {
            self.requests.forget_before(&sent.request);
        }
        self.progress.context_used = sent.request.tokens(Some(&answer));
        flaw(&answer).map_or(Ok(()), |end| Err(self.fail(end)))?;
        let Answer { text, calls, reasoning, usage, .. } = answer;
        self.conversation.spent.drafters = self.feed.tokens();
        for call in &calls {
            if let Ruling::Refused(cause) = self.gate.rule(call) {
                return Err(self.fail((Status::Refused, cause)));
            }
        }
        self.progress.has_new_turn = true;
        self.conversation.add(Entry::Reply {
            text,
            reasoning: reasoning.map(Arc::new),
            calls,
            seconds: sent.seconds,
            prompt_tokens: usage.as_ref().map(|it| it.prompt_tokens),
            completion_tokens: usage.as_ref().map(|it| it.completion_tokens),
            spent: self.conversation.spent,
        })?;
        self.enter_next_call();
        Ok(())
    }

    fn observe(&mut self, result: &Observation) -> Result<(), Failure> {
        self.progress.context_used +=
            (result.content.len().min(self.limits.max_output_bytes) / 4) as u64;
        self.conversation.add(Entry::Result { result: result.clone() })?;
        self.enter_next_call();
        Ok(())
    }

    fn commit(&mut self, turn: &Arc<Turn>) {
        if let Some(last) = self.conversation.turns.last_mut() {
            last.actions.clone_from(&turn.actions);
        }
    }
}

/// Why an answer is no turn at all.
fn flaw(Answer { text, calls, stop, .. }: &Answer) -> Option<End> {
    let failed = |cause: &str| Some((Status::InferenceError, cause.into()));
    match stop {
        Stop::Refusal => Some((Status::Blocked, format!("the model refused: {text}"))),
        _ if !calls.is_empty() => None,
        Stop::Length => failed("the answer was cut off at its token limit"),
        Stop::Done if text.trim().is_empty() => failed("the answer was empty"),
        Stop::Done => None,
    }
}

//! The model as the engine sees it, and all that happens between its turns.

mod compaction;
mod limits;
mod requests;

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use runahead_engine::{Actor, Failure, Input, Mailbox, Next, Poll, Reply, RequestId};
use runahead_models::{Answer, Client, Error, Message, Mode, Prompt, Request, Stop, Tool};
use runahead_trajectory::{Observation, Speaker, Turn};
use tokio::runtime::Handle;
use tracing::span::EnteredSpan;

use crate::advisers::Advisers;
use crate::conversation::{Conversation, user_turn};
use crate::gate::{Gate, Ruling};
use crate::hook;
use crate::journal::Entry;
use crate::runtime::wait;
use crate::status::{End, Status};
pub use limits::Limits;
use requests::Requests;
pub(crate) use requests::tokens;

/// A line that the user has typed during the run.
pub enum Typed {
    /// For the next turn.
    Steer(String),
    /// For when the agent would otherwise finish.
    FollowUp(String),
}

/// A model, with the part of its prompts that never changes.
#[derive(Clone)]
pub(crate) struct Prompter {
    pub(crate) client: Client,
    pub(crate) system: Arc<str>,
    pub(crate) tools: Arc<[Tool]>,
}

impl Prompter {
    pub(crate) fn request(&self, messages: &[Message], mode: Mode) -> Request {
        self.client.request(&Prompt { system: &self.system, tools: &self.tools, messages, mode })
    }
}

pub(crate) struct Parts {
    pub(crate) conversation: Conversation,
    pub(crate) prompter: Prompter,
    pub(crate) advisers: Advisers,
    pub(crate) gate: Rc<Gate>,
    pub(crate) limits: Limits,
    pub(crate) hook: Option<String>,
    pub(crate) typed: Receiver<Typed>,
    /// What the user says first.
    pub(crate) said: Option<String>,
    /// Counts what may have written where an MCP server reads.
    pub(crate) writes: Rc<Cell<u64>>,
    pub(crate) is_exact: bool,
    pub(crate) runtime: Handle,
    pub(crate) mailbox: Mailbox,
}

pub(crate) struct LiveActor {
    pub(crate) conversation: Conversation,
    pub(crate) end: Option<End>,
    prompter: Prompter,
    advisers: Advisers,
    requests: Requests,
    gate: Rc<Gate>,
    limits: Limits,
    hook: Option<String>,
    typed: Receiver<Typed>,
    steering: VecDeque<String>,
    follow_ups: VecDeque<String>,
    is_exact: bool,
    /// The limits have yet to see it.
    has_new_turn: bool,
    writes: Rc<Cell<u64>>,
    context_used: u64,
    /// How many turns the engine has committed. The conversation also has the one being served.
    committed: usize,
    /// The innermost last.
    spans: Vec<EnteredSpan>,
    runtime: Handle,
    mailbox: Mailbox,
}

impl LiveActor {
    pub(crate) fn new(parts: Parts) -> Self {
        let Parts {
            conversation,
            prompter,
            advisers,
            gate,
            limits,
            hook,
            typed,
            said,
            writes,
            is_exact,
            runtime,
            mailbox,
        } = parts;
        let (end, follow_ups, has_new_turn, context_used, committed, spans) = Default::default();
        Self {
            requests: Requests::new(prompter.client.clone(), runtime.clone(), mailbox.clone()),
            conversation,
            end,
            prompter,
            advisers,
            gate,
            limits,
            hook,
            typed,
            steering: said.into_iter().collect(),
            follow_ups,
            is_exact,
            has_new_turn,
            writes,
            context_used,
            committed,
            spans,
            runtime,
            mailbox,
        }
    }

    /// Stops the advisers and counts their last tokens.
    pub(crate) fn close(&mut self) {
        self.advisers.stop(&mut self.conversation.spent);
        while self.spans.pop().is_some() {}
    }

    fn fail(&mut self, end: End) -> Failure {
        Failure::new(&self.end.insert(end).1)
    }

    fn finish(&mut self, end: End) -> Result<Next, Failure> {
        self.end = Some(end);
        Ok(Next::End)
    }

    /// Returns whether the hook has replaced a result.
    fn run_hook(&mut self) -> Result<bool, Failure> {
        let Some((command, turn)) = self.hook.as_ref().zip(self.conversation.unreviewed()) else {
            return Ok(false);
        };
        let number = self.conversation.actor_turns().count() - 1;
        let amendments = wait(&self.runtime, hook::run(command, number, turn))?
            .map_err(|cause| Failure::new(format!("the hook failed: {cause}")))?;
        self.writes.set(self.writes.get() + 1);
        let old = turn.actions.iter().map(|it| it.result.as_ref().map(|it| &*it.content));
        let changes = amendments.results.into_iter().zip(old).enumerate().filter_map(
            |(position, (new, old))| {
                Some(Entry::Replace { position, content: new.filter(|new| Some(&new[..]) != old)? })
            },
        );
        let changes = Vec::from_iter(changes);
        let has_replaced = !changes.is_empty();
        self.steering.extend(amendments.message.filter(|it| !it.is_empty()));
        changes
            .into_iter()
            .chain([Entry::Reviewed])
            .try_for_each(|entry| self.conversation.add(entry))
            .map(|()| has_replaced)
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
        self.spans.truncate(1);
        if let Some(action) = self.conversation.open_call() {
            self.spans.push(tracing::info_span!("tool", name = action.call.name()).entered());
        }
    }
}

impl Actor for LiveActor {
    fn next(&mut self) -> Result<Next, Failure> {
        while self.spans.pop().is_some() {}
        let has_replaced = self.run_hook()?;
        if std::mem::take(&mut self.has_new_turn)
            && let Some(end) = self.limits.after_turn(&self.conversation, &self.gate)
        {
            return self.finish(end);
        }
        if has_replaced {
            return Ok(Next::Rewritten);
        }
        for line in self.typed.try_iter() {
            match line {
                Typed::Steer(text) => self.steering.push_back(text),
                Typed::FollowUp(text) => self.follow_ups.push_back(text),
            }
        }
        let last = self.conversation.turns.last();
        let answer = last
            .filter(|it| it.speaker == Speaker::Actor && it.actions.is_empty())
            .map(|it| it.text.clone());
        let said = self
            .steering
            .pop_front()
            .or_else(|| answer.as_ref().and_then(|_| self.follow_ups.pop_front()));
        if let Some(text) = said {
            tracing::info!("user: {text}");
            self.conversation.add(Entry::User { text: text.clone() })?;
            return Ok(Next::Other(user_turn(text)));
        }
        if let Some(end) = answer
            .map(|it| (Status::Finished, it))
            .or_else(|| self.limits.before_turn(&self.conversation))
        {
            return self.finish(end);
        }
        if self.is_context_full() && self.compact()? {
            return Ok(Next::Rewritten);
        }
        let number = self.conversation.actor_turns().count();
        self.spans.push(tracing::info_span!("turn", number).entered());
        self.committed = self.conversation.turns.len();
        Ok(Next::Actor)
    }

    fn ask(&mut self, id: RequestId, ahead: &[Arc<Turn>], _: Duration) {
        let messages = self.conversation.messages(self.committed, ahead);
        let request = self.prompter.request(&messages, Mode::Free);
        let listener = ahead.is_empty().then(|| self.advisers.consult(id, messages));
        let on_text = move |text: &str| listener.iter().for_each(|it| it.hear(text));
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
            let serial =
                self.prompter.request(&self.conversation.messages(self.committed, &[]), Mode::Free);
            if serial.body() != sent.request.body() {
                return Err(Failure::new(
                    "a lookahead's prompt was not the serial one; this is a bug in runahead",
                ));
            }
        }
        if self.is_exact {
            self.requests.forget_before(&sent.request);
        }
        self.context_used = tokens(&sent.request, Some(&answer));
        flaw(&answer).map_or(Ok(()), |end| Err(self.fail(end)))?;
        let Answer { text, calls, reasoning, usage, .. } = answer;
        self.advisers.learn(&calls, &mut self.conversation.spent);
        for call in &calls {
            if let Ruling::Refused(cause) = self.gate.rule(call) {
                return Err(self.fail((Status::Refused, cause)));
            }
        }
        self.has_new_turn = true;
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
        self.context_used += (result.content.len().min(self.limits.output_bytes) / 4) as u64;
        self.conversation.add(Entry::Result { result: result.clone() })?;
        self.enter_next_call();
        Ok(())
    }

    fn commit(&mut self, turn: &Arc<Turn>) {
        self.advisers.commit(turn);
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

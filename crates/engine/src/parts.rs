//! The parts that a session connects the engine to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use runahead_trajectory::{Call, Observation, Speaker, Turn};

use crate::{Input, Miss, Reply, RequestId, SpeculationId, Timed, Verified};

/// Why a run cannot go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    #[error("{0}")]
    Failed(String),
    /// A tool did not answer, and cannot be stopped alone.
    #[error("{0}")]
    TimedOut(String),
    #[error("interrupted")]
    Interrupted,
}

impl Failure {
    pub fn new(cause: impl ToString) -> Self {
        Self::Failed(cause.to_string())
    }
}

/// The slow model, and whoever else speaks in the conversation.
pub trait Actor {
    /// Who speaks after the turns committed so far.
    fn next(&mut self) -> Result<Next, Failure>;

    /// Starts a request about the committed history followed by `ahead`.
    fn ask(&mut self, request: RequestId, ahead: &[Arc<Turn>], now: Duration);

    fn cancel(&mut self, request: RequestId, now: Duration);

    /// Gives an answer that is due. An actor that answers by [`Mailbox`] is always idle here.
    fn poll(&mut self, now: Duration) -> Poll;

    /// The turn to commit where a macro stands in for the actor.
    fn assume(&mut self, calls: Vec<Call>) -> Reply {
        Reply { calls, ..Reply::default() }
    }

    /// The answer to this request is the next turn. None of its calls has taken effect yet.
    fn confirm(&mut self, _request: RequestId) -> Result<(), Failure> {
        Ok(())
    }

    /// The next call of that turn has taken effect.
    fn observe(&mut self, _result: &Observation) -> Result<(), Failure> {
        Ok(())
    }

    fn commit(&mut self, turn: &Arc<Turn>);
}

#[non_exhaustive]
pub enum Next {
    Actor,
    /// A user's or system's turn. Its `seconds` are waited, and then its calls run.
    Other(Turn),
    /// The committed history has changed, so that no lookahead on it can be used.
    Rewritten,
    End,
}

pub enum Poll {
    Ready(RequestId, Reply),
    DueAt(Duration),
    Idle,
}

/// Where calls run. `run` and `speculate` return at once and report by [`Mailbox`].
pub trait Environment {
    /// Reports [`Input::Ran`].
    fn run(&mut self, call: &Call, caller: Speaker, is_early: bool) -> Result<(), Failure>;

    /// Reports [`Input::Speculated`].
    fn speculate(
        &mut self,
        id: SpeculationId,
        call: &Call,
        parents: &[SpeculationId],
    ) -> Result<(), Failure>;

    /// This running speculation is likelier than most.
    fn favour(&mut self, _id: SpeculationId) -> Result<(), Failure> {
        Ok(())
    }

    /// The actor is waiting for this running speculation.
    fn promote(&mut self, _id: SpeculationId) -> Result<(), Failure> {
        Ok(())
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure>;

    /// Whether a finished speculation's inputs hold now. With `to_commit`, a commit may follow.
    fn validate(&mut self, id: SpeculationId, to_commit: bool)
    -> Result<Result<(), Miss>, Failure>;

    /// After a miss, nothing has changed.
    fn commit(&mut self, verified: Verified, is_early: bool) -> Result<Result<(), Miss>, Failure>;

    /// Tells the time before each of the calls above.
    fn tick(&mut self, _now: Duration) {}

    /// The call that `run` started has been reported.
    fn note_ran(&mut self) {}

    /// The actor is thinking, so there is time for chores.
    fn idle(&mut self) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether its calls take real time, which a fast clock must not skip.
    fn is_real(&self) -> bool {
        true
    }

    /// Whether work goes on that no report is expected of, such as a background process.
    fn has_background_work(&mut self) -> Result<bool, Failure> {
        Ok(false)
    }

    /// How much real time the next step should wait, where a model's latency would have given it.
    fn rest_needed(&self) -> Duration {
        Duration::ZERO
    }

    /// Describes the committed state for the audit, as far as it differs from what the first call
    /// found. The contents of changed files are kept in the folder `copies`.
    fn state(&mut self, copies: &Path) -> Result<State, Failure>;

    /// Takes on the [`State::before`] of another environment that started alike.
    fn restore(&mut self, _state: &Path) -> Result<(), Failure> {
        Err(Failure::new("this environment cannot go back to an earlier state"))
    }

    /// Copies the committed workspace, if it has one, to a path that does not exist yet.
    fn export(&mut self, _to: &Path) -> Result<(), Failure> {
        Ok(())
    }
}

/// An environment's state as the audit compares it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    /// Named parts, such as paths or tables; `None` for one that was removed. A part that is as it
    /// was at the start may be left out.
    pub items: BTreeMap<String, Option<Item>>,
    /// The state before the last step, if [`Environment::restore`] can bring it back whole.
    pub before: Option<PathBuf>,
    /// The parts that the last step read, where that is known.
    pub read: Vec<String>,
    /// The last step listed a directory whose entry order the guarantee leaves open.
    pub is_order_open: bool,
    /// Something that a step left running may have been changing it.
    pub is_in_flux: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Item {
    pub attributes: String,
    /// The content, or a digest of it.
    pub content: String,
    /// A file that holds the content.
    pub copy: Option<PathBuf>,
    /// Nanoseconds since 1970, if it has an mtime and that is not the one it started with.
    pub modified: Option<i128>,
}

/// Sees what a session does.
pub trait Observer {
    /// An accept must be stored before this returns.
    fn event(&mut self, event: Timed) -> Result<(), Failure>;

    /// A call has taken effect. The clock stands still meanwhile.
    fn step(
        &mut self,
        result: &Observation,
        environment: &mut dyn Environment,
    ) -> Result<(), Failure>;
}

pub(crate) type Mail = Result<(Input, Duration), Failure>;

/// Carries inputs to a session, from any thread.
#[derive(Clone)]
pub struct Mailbox(pub(crate) Sender<Mail>);

impl Mailbox {
    pub fn send(&self, input: Input) {
        self.send_after(Duration::ZERO, input);
    }

    /// The delay is on the session's clock, and can be skipped.
    pub fn send_after(&self, delay: Duration, input: Input) {
        // A session that has ended wants no more mail.
        let _ = self.0.send(Ok((input, delay)));
    }

    pub fn fail(&self, failure: Failure) {
        let _ = self.0.send(Err(failure));
    }
}

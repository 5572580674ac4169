//! The outside agent as the engine's actor: each of its commands and edits is a turn.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use runahead_engine::{Reply, RequestId};
use runahead_runtime::{Actor, Failure, Next, Poll};
use runahead_trajectory::{Call, Turn};
use serde_json::json;

use crate::connection::Connection;
use crate::edits::Edits;

/// The tool of a call that stands for an edit which has been made already.
pub(crate) const EDIT: &str = "edit";

/// Commands that follow each other sooner come from a script. Guessing would only slow them.
const BREATH: Duration = Duration::from_millis(25);

pub(crate) struct Agent<'a> {
    connections: Receiver<Connection>,
    edits: Edits,
    /// The connection whose turn it is, which the host serves.
    current: &'a RefCell<Option<Connection>>,
    waiting: Option<Connection>,
    request: Option<RequestId>,
    /// When the last turn ended, and how long the agent has thought about this one.
    thinking: (Instant, Duration),
    pub(crate) turns: Vec<Turn>,
    /// From the start of the first turn to the end of the last.
    pub(crate) elapsed: Duration,
}

impl<'a> Agent<'a> {
    pub(crate) fn new(
        connections: Receiver<Connection>,
        edits: Edits,
        current: &'a RefCell<Option<Connection>>,
    ) -> Self {
        let (waiting, request, turns, elapsed) = Default::default();
        let thinking = (Instant::now(), Duration::ZERO);
        Self { connections, edits, current, waiting, request, thinking, turns, elapsed }
    }

    fn next_call(&mut self) -> Option<Call> {
        let connection = self.waiting.take().or_else(|| self.connections.try_recv().ok());
        let (call, time) = match &connection {
            Some(connection) => (connection.call.clone(), connection.since),
            None => {
                let path = self.edits.next()?;
                let path = path.to_string_lossy();
                (Call::new(EDIT, json!({ "path": path })), Instant::now())
            }
        };
        self.thinking.1 = time.saturating_duration_since(self.thinking.0);
        self.current.replace(connection);
        Some(call)
    }
}

impl Actor for Agent<'_> {
    fn next(&mut self) -> Result<Next, Failure> {
        self.waiting = self.connections.recv_timeout(BREATH).ok();
        Ok(Next::Actor)
    }

    fn ask(&mut self, request: RequestId, _: &[Arc<Turn>], _: Duration) {
        self.request = Some(request);
    }

    fn cancel(&mut self, _: RequestId, _: Duration) {
        self.request = None;
    }

    fn poll(&mut self, _: Duration) -> Poll {
        let Some(request) = self.request else { return Poll::Idle };
        let Some(call) = self.next_call() else { return Poll::Idle };
        self.request = None;
        Poll::Ready(request, Reply { calls: vec![call], ..Reply::default() })
    }

    fn commit(&mut self, turn: &Arc<Turn>) {
        if self.current.take().is_some() {
            self.edits.forget();
        }
        let (since, thought) =
            std::mem::replace(&mut self.thinking, (Instant::now(), Duration::ZERO));
        self.elapsed += since.elapsed();
        self.turns.push(Turn { seconds: Some(thought.as_secs_f64()), ..Turn::clone(turn) });
    }
}

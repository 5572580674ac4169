//! Presents the outside agent to the engine as its actor. Each command and each edit is one turn.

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

/// A call of this tool stands for an edit that the agent has already made.
pub(crate) const EDIT: &str = "edit";

/// Commands that follow each other sooner than this come from a script, and guessing would only slow
/// them.
const SCRIPT_GAP: Duration = Duration::from_millis(25);

pub(crate) struct Agent<'a> {
    connections: Receiver<Connection>,
    edits: Edits,
    /// The host serves this connection, whose command is the current turn.
    current: &'a RefCell<Option<Connection>>,
    waiting: Option<Connection>,
    request: Option<RequestId>,
    last_turn_ended: Instant,
    /// The agent took this long to make the current turn.
    thinking: Duration,
    pub(crate) turns: Vec<Turn>,
    /// The time from the start of the first turn to the end of the last.
    pub(crate) elapsed: Duration,
}

impl<'a> Agent<'a> {
    pub(crate) fn new(
        connections: Receiver<Connection>,
        edits: Edits,
        current: &'a RefCell<Option<Connection>>,
    ) -> Self {
        let (waiting, request, thinking, turns, elapsed) = Default::default();
        let last_turn_ended = Instant::now();
        Self {
            connections,
            edits,
            current,
            waiting,
            request,
            last_turn_ended,
            thinking,
            turns,
            elapsed,
        }
    }

    fn next_call(&mut self) -> Option<Call> {
        let connection = self.waiting.take().or_else(|| self.connections.try_recv().ok());
        let (call, time) = match &connection {
            Some(connection) => (connection.call.clone(), connection.since),
            None => {
                let arguments = json!({ "path": self.edits.next()?.to_string_lossy() });
                (Call::new(EDIT, arguments), Instant::now())
            }
        };
        self.thinking = time.saturating_duration_since(self.last_turn_ended);
        self.current.replace(connection);
        Some(call)
    }
}

impl Actor for Agent<'_> {
    fn next(&mut self) -> Result<Next, Failure> {
        self.waiting = self.connections.recv_timeout(SCRIPT_GAP).ok();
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
        self.elapsed += std::mem::replace(&mut self.last_turn_ended, Instant::now()).elapsed();
        self.turns.push(Turn { seconds: Some(self.thinking.as_secs_f64()), ..Turn::clone(turn) });
    }
}

//! Connects the server with one conversation's task.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_engine::RequestId;
use runahead_runtime::lock;
use runahead_trajectory::Call;
use runahead_wire::Delivered;
use runahead_wire::history::PrefixDigest;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use crate::exchange::{Exchange, Outcome, Stage};
use crate::request::Request;

/// A message to a conversation's task.
pub(crate) enum Update {
    Arrived(Arrival),
    /// The client's own request, which came at `arrived`, has got further.
    Reached {
        arrived: Instant,
        stage: Stage,
    },
    /// The upstream has finished with an early request.
    Ended(RequestId, Arc<Outcome>),
    /// The client whose request came at `arrived` is getting the end of its answer, or has left
    /// without it.
    Served {
        arrived: Instant,
        outcome: Arc<Outcome>,
        delivered: Delivered,
        was_early: bool,
    },
    End,
}

/// A request from the client, which the server is already answering.
pub(crate) struct Arrival {
    pub(crate) request: Arc<Request>,
    pub(crate) at: Instant,
    /// The lookahead that built the same request, if there is one.
    pub(crate) predicted_by: Option<RequestId>,
    /// Whether that lookahead was sent, so that the upstream has the request already.
    pub(crate) is_sent: bool,
}

/// The state that the server shares with one conversation's task.
pub(crate) struct Channel {
    sender: UnboundedSender<Update>,
    early: Mutex<Early>,
    /// The calls of the last answer that the client was given.
    calls: Mutex<Option<Vec<Call>>>,
}

#[derive(Default)]
struct Early {
    requests: Vec<EarlyRequest>,
    /// The digest of the latest request, if its answer is reaching the client with the provider's ids.
    keeps_ids_of: Option<PrefixDigest>,
}

/// A guess of a request that the client has not sent yet.
pub(crate) struct EarlyRequest {
    pub(crate) id: RequestId,
    pub(crate) request: Request,
    /// The turns in it whose calls have positional ids.
    pub(crate) assumed: Vec<AssumedTurn>,
    pub(crate) since: Instant,
    /// The exchange is absent while guessing does not pay. The entry then only shows whether the
    /// guess would have been right.
    pub(crate) exchange: Option<Exchange>,
    pub(crate) _memory: OwnedSemaphorePermit,
}

/// The calls that an early request assumes in answer to the request with the digest `prefix`.
pub(crate) struct AssumedTurn {
    pub(crate) prefix: PrefixDigest,
    pub(crate) calls: Vec<Call>,
}

impl Channel {
    pub(crate) fn new(sender: UnboundedSender<Update>) -> Arc<Self> {
        Arc::new(Self { sender, early: Mutex::default(), calls: Mutex::default() })
    }

    /// Sends an update, which is dropped if the conversation has ended.
    pub(crate) fn send(&self, update: Update) {
        let _ = self.sender.send(update);
    }

    pub(crate) fn set_calls(&self, calls: Option<Vec<Call>>) {
        *lock(&self.calls) = calls;
    }

    pub(crate) fn has_calls(&self, calls: &[Call]) -> bool {
        lock(&self.calls).as_deref() == Some(calls)
    }

    /// Lists an early request, unless it assumes ids that the client is not getting. `send` is called
    /// under the lock, so that no client can miss a request that has been sent but is not yet listed.
    pub(crate) fn add_early(
        &self,
        mut new: EarlyRequest,
        send: impl FnOnce(&Request) -> Option<Exchange>,
    ) -> bool {
        let mut early = lock(&self.early);
        let is_possible = new.assumed.iter().all(|turn| Some(turn.prefix) != early.keeps_ids_of);
        if is_possible {
            new.exchange = send(&new.request);
            early.requests.push(new);
        }
        is_possible
    }

    /// Removes an early request, and returns whether it was still there.
    pub(crate) fn withdraw(&self, id: RequestId) -> bool {
        lock(&self.early).requests.extract_if(.., |early| early.id == id).next().is_some()
    }

    /// Notes that an early request has failed, so that no call is renamed for its sake.
    pub(crate) fn note_failure(&self, id: RequestId) {
        let requests = &mut lock(&self.early).requests;
        requests.iter_mut().filter(|early| early.id == id).for_each(|early| early.assumed.clear());
    }

    /// Returns whether a request that was sent early needs positional ids in the answer to `prefix`.
    /// `calls` are that answer's, if it is known to its end.
    pub(crate) fn needs_positional_ids(
        &self,
        prefix: PrefixDigest,
        calls: Option<&[Call]>,
    ) -> bool {
        let mut early = lock(&self.early);
        let sent = early.requests.iter().filter(|early| early.exchange.is_some());
        let is_needed = sent
            .flat_map(|early| &early.assumed)
            .any(|turn| turn.prefix == prefix && calls.is_none_or(|calls| calls == turn.calls));
        early.keeps_ids_of = (!is_needed).then_some(prefix);
        is_needed
    }

    /// Removes and returns the early request that matches, so that each early answer is served at
    /// most once.
    pub(crate) fn take(&self, request: &Request, max_age: Duration) -> Option<EarlyRequest> {
        let Early { requests, keeps_ids_of } = &mut *lock(&self.early);
        *keeps_ids_of = None;
        let is_match = |early: &EarlyRequest| {
            early.since.elapsed() < max_age
                && match early.exchange {
                    Some(_) => early.request.is_same(request),
                    // No call is renamed for a guess that is not sent, and it has no answer to serve.
                    None => early.request.is_same_but_for_ids(request, early.assumed.len()),
                }
        };
        requests.iter().rposition(is_match).map(|index| requests.remove(index))
    }
}

//! Routes each request to the conversation that it continues.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_engine::RequestId;
use runahead_runtime::lock;
use runahead_trajectory::Call;
use runahead_wire::history;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use crate::exchange::{Exchange, Outcome};
use crate::request::Request;

/// These limit the open conversations and the bytes of their last requests. Past either limit, the
/// conversation that has been idle longest ends, and its next request begins a new one.
const MAX_CONVERSATIONS: usize = 1024;
const MAX_BYTES: usize = 64 << 20;

/// A message to a conversation's task.
pub(crate) enum Update {
    Arrived(Arrival),
    /// The upstream has finished with an early request.
    Ended(RequestId, Arc<Outcome>),
    /// The client whose request came at `arrived` is getting the end of its answer, or has left
    /// without it.
    Served {
        arrived: Instant,
        outcome: Arc<Outcome>,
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
}

/// The state that the server shares with one conversation's task.
pub(crate) struct Channel {
    sender: UnboundedSender<Update>,
    early_requests: Mutex<Vec<EarlyRequest>>,
    /// The calls of the last answer that the client was given.
    calls: Mutex<Option<Vec<Call>>>,
}

/// A guess of a request that the client has not sent yet.
pub(crate) struct EarlyRequest {
    pub(crate) id: RequestId,
    pub(crate) request: Request,
    pub(crate) since: Instant,
    /// The exchange is absent while guessing does not pay. The entry then only shows whether the
    /// guess would have been right.
    pub(crate) exchange: Option<Exchange>,
    pub(crate) _memory: OwnedSemaphorePermit,
}

impl Channel {
    pub(crate) fn new(sender: UnboundedSender<Update>) -> Arc<Self> {
        Arc::new(Self { sender, early_requests: Mutex::default(), calls: Mutex::default() })
    }

    /// Sends an update, which is dropped if the conversation has ended.
    pub(crate) fn send(&self, update: Update) {
        let _ = self.sender.send(update);
    }

    /// Calls `send` under the lock, so that no client can miss a request that has been sent but is
    /// not yet listed.
    pub(crate) fn add_early(&self, send: impl FnOnce() -> EarlyRequest) {
        let mut early_requests = lock(&self.early_requests);
        early_requests.push(send());
    }

    /// Removes an early request, and returns whether it was still there.
    pub(crate) fn withdraw(&self, id: RequestId) -> bool {
        lock(&self.early_requests).extract_if(.., |early| early.id == id).next().is_some()
    }

    /// Removes and returns the early request that matches, so that each early answer is served at
    /// most once.
    pub(crate) fn take(&self, request: &Request, max_age: Duration) -> Option<EarlyRequest> {
        let mut all = lock(&self.early_requests);
        let is_match = |early: &EarlyRequest| {
            early.since.elapsed() < max_age && early.request.is_same(request)
        };
        all.iter().rposition(is_match).map(|index| all.remove(index))
    }
}

/// Tells a conversation what its client got, even if that was nothing.
pub(crate) struct OutcomeReporter {
    channel: Option<Arc<Channel>>,
    arrived: Instant,
}

impl OutcomeReporter {
    pub(crate) fn new(channel: Arc<Channel>, arrived: Instant) -> Self {
        Self { channel: Some(channel), arrived }
    }

    pub(crate) fn report(&mut self, outcome: Arc<Outcome>, was_early: bool) {
        let Some(channel) = self.channel.take() else { return };
        *lock(&channel.calls) = outcome.answer.as_ref().map(|answer| answer.calls.clone());
        channel.send(Update::Served { arrived: self.arrived, outcome, was_early });
    }
}

impl Drop for OutcomeReporter {
    fn drop(&mut self) {
        self.report(Arc::default(), false);
    }
}

/// Holds the open conversations with their last requests. The one that has been idle longest comes
/// first.
#[derive(Default)]
pub(crate) struct Router {
    open: Mutex<VecDeque<(Arc<Channel>, Arc<Request>)>>,
}

impl Router {
    /// Removes and returns the channel of the conversation that a request continues.
    pub(crate) fn take(&self, request: &Request) -> Option<Arc<Channel>> {
        let Request { url, body, tenant, .. } = request;
        let last_answer = body.answers().next_back()?;
        let (prefix, answer) = (body.prefix_before(last_answer), body.message(last_answer).value());
        let calls = Some(Vec::from_iter(history::calls(&answer).map(history::call)));
        let mut open = lock(&self.open);
        let is_continued = |last: &Request| last.body.prefix == prefix && last.tenant == *tenant;
        let candidates = open.iter().enumerate().filter(|(_, (_, last))| is_continued(last));
        // Several runs of one task have the same prefix until their answers differ.
        let (index, _) = candidates.max_by_key(|(_, (channel, last))| {
            let has_same_settings = last.body.parameters == body.parameters && last.url == *url;
            (*lock(&channel.calls) == calls, has_same_settings)
        })?;
        open.remove(index).map(|(channel, _)| channel)
    }

    /// Registers a conversation under its latest request, and ends idle ones past the limits.
    pub(crate) fn put(&self, channel: Arc<Channel>, request: Arc<Request>) {
        *lock(&channel.calls) = None;
        let mut open = lock(&self.open);
        open.push_back((channel, request));
        let bytes = |(_, last): &(_, Arc<Request>)| last.body.text.len();
        while open.len() > MAX_CONVERSATIONS || open.iter().map(bytes).sum::<usize>() > MAX_BYTES {
            open.drain(..1).for_each(|(channel, _)| channel.send(Update::End));
        }
    }

    pub(crate) fn remove(&self, channel: &Arc<Channel>) {
        lock(&self.open).retain(|(other, _)| !Arc::ptr_eq(other, channel));
    }

    pub(crate) fn end_all(&self) {
        lock(&self.open).drain(..).for_each(|(channel, _)| channel.send(Update::End));
    }
}

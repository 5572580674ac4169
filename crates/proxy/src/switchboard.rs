//! Connects each request to the conversation that it continues.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use runahead_engine::RequestId;
use runahead_trajectory::Call;
use tokio::sync::OwnedSemaphorePermit;
use tokio::sync::mpsc::UnboundedSender;

use crate::exchange::{Exchange, Outcome};
use crate::request::Request;
use crate::{lock, messages};

/// Past either, the longest idle conversation ends. Its next request would begin a new one.
const MOST_CONVERSATIONS: usize = 1024;
const MOST_BYTES: usize = 64 << 20;

pub(crate) enum Mail {
    Arrived(Arrival),
    /// The upstream has finished with an early request.
    Ended(RequestId, Arc<Outcome>),
    /// The client that `arrived` then is getting the end of its answer, or has left without it.
    Served {
        arrived: Instant,
        outcome: Arc<Outcome>,
        was_early: bool,
    },
    End,
}

/// A real request, which is being answered already.
pub(crate) struct Arrival {
    pub(crate) request: Arc<Request>,
    pub(crate) at: Instant,
    /// The lookahead that is the same request.
    pub(crate) foreseen_by: Option<RequestId>,
}

/// What the server shares with one conversation's task.
pub(crate) struct Line {
    mail: UnboundedSender<Mail>,
    shelf: Mutex<Vec<Early>>,
    /// Those of the answer that the client was last given.
    calls: Mutex<Option<Vec<Call>>>,
}

pub(crate) struct Early {
    pub(crate) id: RequestId,
    pub(crate) request: Request,
    pub(crate) since: Instant,
    /// Absent while guessing does not pay. The entry then only shows whether it would.
    pub(crate) exchange: Option<Exchange>,
    pub(crate) _room: OwnedSemaphorePermit,
}

impl Line {
    pub(crate) fn new(mail: UnboundedSender<Mail>) -> Arc<Self> {
        Arc::new(Self { mail, shelf: Mutex::default(), calls: Mutex::default() })
    }

    /// A conversation that has ended wants no more mail.
    pub(crate) fn send(&self, mail: Mail) {
        let _ = self.mail.send(mail);
    }

    /// Nobody looks at the shelf between the sending of a request and its being there.
    pub(crate) fn shelve(&self, send: impl FnOnce() -> Early) {
        let mut shelf = lock(&self.shelf);
        shelf.push(send());
    }

    /// Returns whether it was still there.
    pub(crate) fn withdraw(&self, id: RequestId) -> bool {
        lock(&self.shelf).extract_if(.., |it| it.id == id).next().is_some()
    }

    /// So each early answer is served at most once.
    pub(crate) fn take(&self, request: &Request, max_age: Duration) -> Option<Early> {
        let mut shelf = lock(&self.shelf);
        let is_it = |it: &Early| it.since.elapsed() < max_age && it.request.is_same(request);
        shelf.iter().rposition(is_it).map(|index| shelf.remove(index))
    }
}

/// Tells a conversation what its client got, even if that was nothing.
pub(crate) struct Receipt {
    line: Option<Arc<Line>>,
    arrived: Instant,
}

impl Receipt {
    pub(crate) fn new(line: Arc<Line>, arrived: Instant) -> Self {
        Self { line: Some(line), arrived }
    }

    pub(crate) fn give(&mut self, outcome: Arc<Outcome>, was_early: bool) {
        let Some(line) = self.line.take() else { return };
        *lock(&line.calls) = outcome.answer.as_ref().map(|it| it.calls.clone());
        line.send(Mail::Served { arrived: self.arrived, outcome, was_early });
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        self.give(Arc::default(), false);
    }
}

/// The open conversations with their last requests, the longest idle first.
#[derive(Default)]
pub(crate) struct Switchboard(Mutex<VecDeque<(Arc<Line>, Arc<Request>)>>);

impl Switchboard {
    /// Takes out the line of the conversation that a request continues.
    pub(crate) fn take(&self, request: &Request) -> Option<Arc<Line>> {
        let last_answer = request.last_answer()?;
        let (place, answer) =
            (request.place_before(last_answer), request.message(last_answer).value());
        let calls = Some(Vec::from_iter(messages::calls(&answer).map(messages::call)));
        let mut open = lock(&self.0);
        let alike = open
            .iter()
            .enumerate()
            .filter(|(_, (_, last))| last.place == place && last.tenant == request.tenant);
        // Several runs of one task stand in the same place until their answers part.
        let (index, _) = alike.max_by_key(|(_, (line, last))| {
            (*lock(&line.calls) == calls, last.parameters == request.parameters)
        })?;
        open.remove(index).map(|it| it.0)
    }

    pub(crate) fn put(&self, line: Arc<Line>, request: Arc<Request>) {
        *lock(&line.calls) = None;
        let mut open = lock(&self.0);
        open.push_back((line, request));
        let bytes = |it: &(_, Arc<Request>)| it.1.body.len();
        while open.len() > MOST_CONVERSATIONS || open.iter().map(bytes).sum::<usize>() > MOST_BYTES
        {
            open.pop_front().into_iter().for_each(|it| it.0.send(Mail::End));
        }
    }

    pub(crate) fn remove(&self, line: &Arc<Line>) {
        lock(&self.0).retain(|it| !Arc::ptr_eq(&it.0, line));
    }

    pub(crate) fn end_all(&self) {
        lock(&self.0).drain(..).for_each(|it| it.0.send(Mail::End));
    }
}

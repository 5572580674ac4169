//! Sends one request to the upstream. Its answer is parsed as it arrives, and is buffered for the
//! one client that takes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use reqwest::RequestBuilder;
use runahead_models::{explain, retry_after};
use runahead_wire::{Activity, Answer, IdRewriter, Reader, Usage, estimate_tokens};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

use crate::request::Request;
use crate::upstream::{end_to_end, is_uncompressed, response};

/// At most this much of an answer is buffered for its client. A longer line or unstreamed answer is
/// passed on without being parsed.
const MAX_BYTES: usize = 8 << 20;

/// A request in flight. Dropping it closes the connection, which tells the server to stop
/// generating.
pub(crate) struct Exchange {
    parts: UnboundedReceiver<Part>,
    /// The parts that [`Self::is_usable`] has received and the client has not yet taken.
    peeked: VecDeque<Part>,
    task: AbortHandle,
}

/// A part of a response. The outcome comes before the bytes that end an answer, so it is known
/// before the client goes on.
enum Part {
    Head(StatusCode, HeaderMap),
    Bytes { bytes: Bytes, _memory: OwnedSemaphorePermit },
    Outcome(Arc<Outcome>),
    Broken(String),
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// The answer, if it was complete and had the status 200.
    pub(crate) answer: Option<Answer>,
    pub(crate) took: Duration,
    pub(crate) tokens: u64,
    /// The wait that the provider asks for, if it is rate-limiting or overloaded.
    pub(crate) rate_limit: Option<Duration>,
}

impl Exchange {
    pub(crate) fn start(
        post: RequestBuilder,
        request: &Request,
        on_outcome: impl Fn(Arc<Outcome>) + Send + 'static,
    ) -> Self {
        let post = post.body(request.body.text.clone());
        let (sender, parts) = unbounded_channel();
        let mut relay = Relay {
            parts: sender,
            memory: Semaphore::new(MAX_BYTES).into(),
            ids: IdRewriter::new(request.api, request.body.prefix),
            reader: Some(Reader::new(request.api)),
            outcome: Some(Outcome::default()),
            estimate: estimate_tokens(request.body.text.as_bytes(), None),
            sent: Instant::now(),
            on_outcome: Box::new(on_outcome),
        };
        let task = tokio::spawn(async move {
            if let Err(error) = relay.run(post).await {
                relay.conclude(None);
                let _ = relay.parts.send(Part::Broken(explain(error)));
            }
        });
        Self { parts, peeked: VecDeque::new(), task: task.abort_handle() }
    }

    /// Waits for the answer to begin, and returns false if it has failed by then. Such an answer
    /// must not reach a client.
    pub(crate) async fn is_usable(&mut self) -> bool {
        let mut has_begun = false;
        loop {
            let part = if has_begun { self.parts.try_recv().ok() } else { self.parts.recv().await };
            let Some(part) = part else { return has_begun };
            has_begun |= matches!(part, Part::Bytes { .. });
            self.peeked.push_back(part);
            if let Some(Part::Outcome(outcome)) = self.peeked.back() {
                return outcome.answer.is_some();
            }
        }
    }

    /// Returns the response from its start. `on_outcome` is dropped uncalled if the client leaves
    /// before the outcome is known.
    pub(crate) async fn respond(
        mut self,
        mut on_outcome: impl FnMut(Arc<Outcome>) + Send + 'static,
    ) -> Result<Response, String> {
        let (status, headers) = loop {
            match self.next().await.ok_or("the request was given up")? {
                Part::Head(status, headers) => break (status, headers),
                Part::Outcome(outcome) => on_outcome(outcome),
                Part::Broken(cause) => return Err(cause),
                Part::Bytes { .. } => unreachable!("the head comes first"),
            }
        };
        let body = stream::unfold((self, on_outcome), |(mut exchange, mut report)| async move {
            loop {
                match exchange.next().await? {
                    Part::Outcome(outcome) => report(outcome),
                    Part::Bytes { bytes, .. } => return Some((Ok(bytes), (exchange, report))),
                    Part::Broken(cause) => return Some((Err(cause), (exchange, report))),
                    Part::Head(..) => unreachable!("there is one head"),
                }
            }
        });
        Ok(response(status, headers, body))
    }

    async fn next(&mut self) -> Option<Part> {
        match self.peeked.pop_front() {
            None => self.parts.recv().await,
            peeked => peeked,
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Reads the upstream's response and passes its parts to the [`Exchange`].
struct Relay {
    parts: UnboundedSender<Part>,
    memory: Arc<Semaphore>,
    ids: IdRewriter,
    /// The reader and the outcome are taken once the outcome is known.
    reader: Option<Reader<'static>>,
    outcome: Option<Outcome>,
    estimate: u64,
    sent: Instant,
    on_outcome: Box<dyn Fn(Arc<Outcome>) + Send>,
}

impl Relay {
    async fn run(&mut self, post: RequestBuilder) -> reqwest::Result<()> {
        let mut answer = post.send().await?;
        let (status, mut headers) = (answer.status(), end_to_end(answer.headers()));
        let is_overloaded = matches!(status.as_u16(), 429 | 503 | 529);
        self.outcome = Some(Outcome {
            // A request that the server turned down costs nothing.
            tokens: if status.is_success() { self.estimate } else { 0 },
            rate_limit: is_overloaded.then(|| retry_after(&headers).unwrap_or_default()),
            ..Outcome::default()
        });
        let is_readable = status == StatusCode::OK && is_uncompressed(&headers);
        if is_readable {
            headers.remove(header::CONTENT_LENGTH);
        } else {
            self.conclude(None);
        }
        let _ = self.parts.send(Part::Head(status, headers));
        if is_readable {
            self.read(&mut answer).await?;
        }
        while let Some(chunk) = answer.chunk().await? {
            self.pass(chunk).await;
        }
        Ok(())
    }

    /// Passes the body on with its call ids rewritten, up to its end or to a part that is too long.
    async fn read(&mut self, answer: &mut reqwest::Response) -> reqwest::Result<()> {
        let (mut pending, mut is_stream) = (Vec::new(), None);
        while let Some(chunk) = answer.chunk().await? {
            is_stream = is_stream.or(runahead_wire::is_stream(&chunk));
            let last_break = chunk.iter().rposition(is_break).map(|index| pending.len() + index);
            pending.extend_from_slice(&chunk);
            if let Some(last_break) = last_break.filter(|_| is_stream == Some(true)) {
                let lines = self.read_lines(pending.drain(..=last_break).as_slice());
                self.pass(lines.into()).await;
            }
            if pending.len() > MAX_BYTES {
                self.conclude(None);
                self.pass(pending.into()).await;
                return Ok(());
            }
        }
        let (rest, parsed) = if is_stream == Some(true) {
            (self.read_lines(&pending), self.reader.take().map(Reader::finish))
        } else {
            let parsed = self.reader.take().map(|reader| reader.whole(&pending));
            let renamed = str::from_utf8(&pending).ok().and_then(|body| self.ids.rename(body));
            (renamed.map_or(pending, String::into_bytes), parsed)
        };
        self.conclude(parsed.and_then(Result::ok));
        self.pass(rest.into()).await;
        Ok(())
    }

    /// Returns the lines with their call ids rewritten, and concludes if the answer ends in them.
    fn read_lines(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut renamed = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(is_break) {
            let text = str::from_utf8(line).unwrap_or_default();
            renamed.extend(self.ids.rename(text).as_ref().map_or(line, String::as_bytes));
            let activity = self.reader.as_mut().map(|reader| reader.feed_line(text));
            if let Some(ending @ (Ok(Activity::End) | Err(_))) = activity {
                let reader = self.reader.take().filter(|_| ending.is_ok());
                self.conclude(reader.and_then(|reader| reader.finish().ok()));
            }
        }
        renamed
    }

    /// Reports the outcome. Only the first call has any effect.
    fn conclude(&mut self, answer: Option<Answer>) {
        let Some(outcome) = self.outcome.take() else { return };
        let usage = answer.as_ref().and_then(|answer| answer.usage);
        let tokens = usage.map_or(outcome.tokens, Usage::total);
        let outcome = Arc::new(Outcome { answer, tokens, took: self.sent.elapsed(), ..outcome });
        (self.on_outcome)(outcome.clone());
        let _ = self.parts.send(Part::Outcome(outcome));
    }

    async fn pass(&mut self, bytes: Bytes) {
        let memory = self.memory.clone().acquire_many_owned(bytes.len().min(MAX_BYTES) as u32);
        let _memory = memory.await.expect("the semaphore is never closed");
        if !bytes.is_empty() {
            let _ = self.parts.send(Part::Bytes { bytes, _memory });
        }
    }
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

//! One request to the upstream. Its answer is read as it comes, and waits for the one client that takes it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use reqwest::RequestBuilder;
use runahead_models::{Answer, Overheard, explain, retry_after};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;

use crate::ids::Renamer;
use crate::request::Request;
use crate::upstream::{end_to_end, response};

/// So much of an answer may wait for its client. A longer line or unstreamed answer passes unread.
const MOST_BYTES: usize = 8 << 20;

/// For requests whose usage the server never states.
const BYTES_A_TOKEN: u64 = 4;

/// Dropping it closes the connection, which tells the server to stop generating.
pub(crate) struct Exchange {
    parts: UnboundedReceiver<Part>,
    /// Those that have been looked at.
    seen: VecDeque<Part>,
    task: AbortHandle,
}

/// The outcome comes before the bytes that end an answer, so it is known before a client goes on.
enum Part {
    Head(StatusCode, HeaderMap),
    Bytes { bytes: Bytes, _room: OwnedSemaphorePermit },
    Outcome(Arc<Outcome>),
    Broken(String),
}

#[derive(Default)]
pub(crate) struct Outcome {
    /// Only a complete one, with the status 200.
    pub(crate) answer: Option<Answer>,
    pub(crate) took: Duration,
    pub(crate) tokens: u64,
    /// The provider is short of room, and asks for this wait.
    pub(crate) rate_limit: Option<Duration>,
}

pub(crate) fn estimated_tokens(request: &Request) -> u64 {
    request.body.len() as u64 / BYTES_A_TOKEN
}

impl Exchange {
    pub(crate) fn start(
        post: RequestBuilder,
        request: &Request,
        on_outcome: impl Fn(Arc<Outcome>) + Send + 'static,
    ) -> Self {
        let post = post.body(request.body.clone());
        let (sender, parts) = unbounded_channel();
        let mut relay = Relay {
            parts: sender,
            room: Semaphore::new(MOST_BYTES).into(),
            renamer: Renamer::new(request.api, request.place),
            reader: Some(Overheard::new(request.api)),
            outcome: Some(Outcome::default()),
            estimate: estimated_tokens(request),
            sent: Instant::now(),
            on_outcome: Box::new(on_outcome),
        };
        let task = tokio::spawn(async move {
            if let Err(error) = relay.run(post).await {
                relay.conclude(None);
                let _ = relay.parts.send(Part::Broken(explain(error)));
            }
        });
        Self { parts, seen: VecDeque::new(), task: task.abort_handle() }
    }

    /// Waits for the answer to begin. One that has failed by then is not to be handed on.
    pub(crate) async fn is_sound(&mut self) -> bool {
        let mut has_begun = false;
        loop {
            let part = if has_begun { self.parts.try_recv().ok() } else { self.parts.recv().await };
            let Some(part) = part else { return has_begun };
            has_begun |= matches!(part, Part::Bytes { .. });
            self.seen.push_back(part);
            if let Some(Part::Outcome(outcome)) = self.seen.back() {
                return outcome.answer.is_some();
            }
        }
    }

    /// The answer from its start. `on_outcome` is dropped uncalled if the client leaves before it.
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
        let body =
            stream::unfold((self, on_outcome), |(mut exchange, mut on_outcome)| async move {
                loop {
                    match exchange.next().await? {
                        Part::Outcome(outcome) => on_outcome(outcome),
                        Part::Bytes { bytes, .. } => {
                            return Some((Ok(bytes), (exchange, on_outcome)));
                        }
                        Part::Broken(cause) => return Some((Err(cause), (exchange, on_outcome))),
                        Part::Head(..) => unreachable!("there is one head"),
                    }
                }
            });
        Ok(response(status, headers, body))
    }

    async fn next(&mut self) -> Option<Part> {
        match self.seen.pop_front() {
            None => self.parts.recv().await,
            seen => seen,
        }
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The receiving end.
struct Relay {
    parts: UnboundedSender<Part>,
    room: Arc<Semaphore>,
    renamer: Renamer,
    /// Both are gone once the outcome is told.
    reader: Option<Overheard>,
    outcome: Option<Outcome>,
    estimate: u64,
    sent: Instant,
    on_outcome: Box<dyn Fn(Arc<Outcome>) + Send>,
}

impl Relay {
    async fn run(&mut self, post: RequestBuilder) -> reqwest::Result<()> {
        let mut answer = post.send().await?;
        let (status, mut headers) = (answer.status(), end_to_end(answer.headers()));
        let is_plain = headers.get(header::CONTENT_ENCODING).is_none_or(|it| it == "identity");
        let is_short_of_room = matches!(status.as_u16(), 429 | 503 | 529);
        self.outcome = Some(Outcome {
            // A request that the server turned down costs nothing.
            tokens: if status.is_success() { self.estimate } else { 0 },
            rate_limit: is_short_of_room.then(|| retry_after(&headers).unwrap_or_default()),
            ..Outcome::default()
        });
        let is_readable = status == StatusCode::OK && is_plain;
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

    /// Passes the body on with its calls renamed, to its end or to a part that is too long.
    async fn read(&mut self, answer: &mut reqwest::Response) -> reqwest::Result<()> {
        let (mut pending, mut is_stream) = (Vec::new(), None);
        while let Some(chunk) = answer.chunk().await? {
            // Servers mislabel both forms, so the first byte decides and the content type does not.
            is_stream = is_stream.or(chunk.trim_ascii_start().first().map(|&it| it != b'{'));
            let last_break = chunk.iter().rposition(is_break).map(|at| pending.len() + at);
            pending.extend_from_slice(&chunk);
            if let Some(last_break) = last_break.filter(|_| is_stream == Some(true)) {
                let lines = self.read_lines(pending.drain(..=last_break).as_slice());
                self.pass(lines.into()).await;
            }
            if pending.len() > MOST_BYTES {
                self.conclude(None);
                self.pass(pending.into()).await;
                return Ok(());
            }
        }
        let (rest, said) = if is_stream == Some(true) {
            (self.read_lines(&pending), self.reader.take().and_then(Overheard::finish))
        } else {
            let said = self.reader.take().and_then(|it| it.whole(&pending));
            let renamed = str::from_utf8(&pending).ok().and_then(|it| self.renamer.rename(it));
            (renamed.map_or(pending, String::into_bytes), said)
        };
        self.conclude(said);
        self.pass(rest.into()).await;
        Ok(())
    }

    fn read_lines(&mut self, lines: &[u8]) -> Vec<u8> {
        let mut renamed = Vec::with_capacity(lines.len());
        for line in lines.split_inclusive(is_break) {
            let text = str::from_utf8(line).unwrap_or_default();
            renamed.extend(self.renamer.rename(text).as_ref().map_or(line, String::as_bytes));
            if let Some(reader) = self.reader.take_if(|it| it.line(text)) {
                self.conclude(reader.finish());
            }
        }
        renamed
    }

    /// Only the first call counts.
    fn conclude(&mut self, answer: Option<Answer>) {
        let Some(outcome) = self.outcome.take() else { return };
        let usage = answer.as_ref().and_then(|it| it.usage);
        let stated = usage.map(|it| it.prompt_tokens.saturating_add(it.completion_tokens));
        let tokens = stated.unwrap_or(outcome.tokens).min(u32::MAX.into());
        let outcome = Arc::new(Outcome { answer, tokens, took: self.sent.elapsed(), ..outcome });
        (self.on_outcome)(outcome.clone());
        let _ = self.parts.send(Part::Outcome(outcome));
    }

    async fn pass(&mut self, bytes: Bytes) {
        let room = self.room.clone().acquire_many_owned(bytes.len().min(MOST_BYTES) as u32).await;
        if !bytes.is_empty() {
            let _ =
                self.parts.send(Part::Bytes { bytes, _room: room.expect("it is never closed") });
        }
    }
}

fn is_break(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

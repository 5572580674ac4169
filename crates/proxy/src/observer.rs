//! Tells an observer of the calls in each answer, before the client gets their bytes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{StreamExt, stream};
use runahead_runtime::lock;
use runahead_wire::{Activity, Answer, Api, Call, Progress, Raw, Reader, Stop, is_stream};

use crate::upstream::is_uncompressed;

/// An unstreamed answer that is longer than this passes unread.
const MAX_WHOLE_BYTES: usize = 8 << 20;

/// The client waits while an observer runs, so it should return quickly.
pub type Observer = Arc<dyn Fn(StreamedCalls) + Send + Sync>;

/// The state of an answer that a client is getting. It is reported each time that `calls` grows,
/// and once when the answer ends.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StreamedCalls {
    /// The number that identifies the answer. Several answers may be under way at once.
    pub answer: u64,
    /// The calls that are complete so far, in order. The text that a custom tool takes is its
    /// argument `input`.
    pub calls: Vec<Call>,
    /// Whether this is the answer's last report. An answer that breaks off ends too.
    pub has_ended: bool,
}

/// Numbers the answers, and reads them for the observer.
pub(crate) struct Watcher {
    observer: Observer,
    answers: AtomicU64,
}

impl Watcher {
    pub(crate) fn new(observer: Observer) -> Self {
        Self { observer, answers: AtomicU64::new(0) }
    }

    /// Returns the same response, whose chunks are now read on their way to the client.
    pub(crate) fn watch(&self, api: Api, response: Response) -> Response {
        if response.status() != StatusCode::OK || !is_uncompressed(response.headers()) {
            return response;
        }
        let complete = Arc::<Mutex<Vec<Call>>>::default();
        let latest = complete.clone();
        let reader = Reader::new(api).with_progress(move |progress| {
            if let Progress::Calls(calls) = progress {
                *lock(&latest) = calls.into();
            }
        });
        let answer = WatchedAnswer {
            observer: self.observer.clone(),
            number: self.answers.fetch_add(1, Ordering::Relaxed),
            reader: Some(reader),
            is_stream: None,
            whole: Vec::new(),
            complete,
            reported: 0,
        };
        response.map(|body| {
            let state = (body.into_data_stream(), answer);
            Body::from_stream(stream::unfold(state, |(mut chunks, mut answer)| async move {
                let chunk = chunks.next().await?;
                chunk.iter().for_each(|bytes| answer.read(bytes));
                Some((chunk, (chunks, answer)))
            }))
        })
    }
}

struct WatchedAnswer {
    observer: Observer,
    number: u64,
    /// The reader is taken when the answer ends.
    reader: Option<Reader<'static>>,
    is_stream: Option<bool>,
    /// The bytes so far of an answer that is not streamed.
    whole: Vec<u8>,
    /// The calls that the reader has found complete, and how many the observer knows of.
    complete: Arc<Mutex<Vec<Call>>>,
    reported: usize,
}

impl WatchedAnswer {
    fn read(&mut self, chunk: &[u8]) {
        let Some(reader) = &mut self.reader else { return };
        self.is_stream = self.is_stream.or(is_stream(chunk));
        if self.is_stream != Some(true) {
            return self.read_unstreamed(chunk);
        }
        match reader.feed(chunk) {
            Ok(Activity::End) => self.end(|reader| reader.finish().ok()),
            Err(_) => self.end(|_| None),
            Ok(_) if lock(&self.complete).len() > self.reported => {
                let calls = lock(&self.complete).clone();
                self.report(calls, false);
            }
            Ok(_) => {}
        }
    }

    /// The end of the body comes after its last chunk has gone, so the JSON must show its own end.
    fn read_unstreamed(&mut self, chunk: &[u8]) {
        self.whole.extend_from_slice(chunk);
        let is_object = |text| !Raw::new(text).fields().is_empty();
        if self.whole.len() > MAX_WHOLE_BYTES {
            self.end(|_| None);
        } else if chunk.trim_ascii_end().ends_with(b"}")
            && str::from_utf8(&self.whole).is_ok_and(is_object)
        {
            let body = std::mem::take(&mut self.whole);
            self.end(|reader| reader.whole(&body).ok());
        }
    }

    /// Makes the last report. Only the first call has any effect.
    fn end(&mut self, finish: impl FnOnce(Reader<'static>) -> Option<Answer>) {
        let Some(reader) = self.reader.take() else { return };
        let before = lock(&self.complete).clone();
        // The end of an answer completes a call without arguments, unless the answer was cut off.
        let is_whole = finish(reader).is_some_and(|answer| answer.stop == Stop::Done);
        let calls = if is_whole { lock(&self.complete).clone() } else { before };
        self.report(calls, true);
    }

    fn report(&mut self, calls: Vec<Call>, has_ended: bool) {
        self.reported = calls.len();
        (self.observer)(StreamedCalls { answer: self.number, calls, has_ended });
    }
}

impl Drop for WatchedAnswer {
    fn drop(&mut self) {
        self.end(|reader| reader.finish().ok());
    }
}

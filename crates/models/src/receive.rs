//! Feeds an HTTP response to a reader, within the limits on silence and size.

use std::error::Error as _;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use reqwest::Response;
use sse_stream::SseByteStream;
use tokio::time::timeout;

use crate::Answer;
use crate::failure::Failure;
use crate::reply::{Pulse, Reader};
use crate::retry::retry_after;

/// The most that is read of one response. A token takes some 300 bytes in a stream.
const LIMIT_MIB: usize = 64;

pub(crate) async fn receive(
    response: Response,
    reader: Reader<'_>,
    stall: Duration,
) -> Result<Answer, Failure> {
    let status = response.status();
    let wait = retry_after(response.headers());
    let mut body = Body { response, received: 0 };
    if !status.is_success() {
        // The status is worth reporting even if its explanation never arrives.
        let said = within(stall, "body", body.rest(Vec::new())).await.unwrap_or_default();
        return Err(Failure::reported(Some(status.as_u16()), &said).with_retry_after(wait));
    }
    // Servers mislabel both forms, so the first byte decides and the content type does not.
    let start = within(stall, "content", body.start()).await?;
    match start.trim_ascii_start().first() {
        Some(b'{' | b'[') => {
            reader.whole(&within(stall, "content", body.rest(start.into())).await?)
        }
        Some(b'<') => Err(Failure::lasting("the server sent a web page; check the base URL")),
        _ => read_events(start, body, reader, stall).await,
    }
}

async fn read_events(
    start: Bytes,
    body: Body,
    mut reader: Reader<'_>,
    stall: Duration,
) -> Result<Answer, Failure> {
    let rest =
        stream::unfold(body, |mut body| async { Some((body.chunk().await.transpose()?, body)) });
    let mut events = pin!(SseByteStream::new(stream::iter([Ok(start)]).chain(rest)));
    loop {
        let next_content = async {
            while let Some(event) = events.next().await {
                let event = event.map_err(undecodable)?;
                match reader
                    .event(event.event.as_deref(), event.data.as_deref().unwrap_or_default())?
                {
                    Pulse::Idle => {}
                    pulse => return Ok(pulse),
                }
            }
            Ok(Pulse::End)
        };
        if within(stall, "content", next_content).await? == Pulse::End {
            return reader.finish();
        }
    }
}

pub(crate) async fn within<T>(
    stall: Duration,
    awaited: &str,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout(stall, work).await.unwrap_or_else(|_| Err(Failure::stalled(awaited, stall)))
}

pub(crate) fn broken(error: reqwest::Error) -> Failure {
    Failure::passing(explain(error))
}

/// A connection's failure with its causes, since reqwest's own text names none. The URL is left
/// out, since it may hold a key.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

fn undecodable(error: sse_stream::Error) -> Failure {
    let of_body = match &error {
        sse_stream::Error::Body(cause) => cause.downcast_ref::<Failure>().cloned(),
        _ => None,
    };
    of_body.unwrap_or_else(|| Failure::passing(format!("the stream is malformed: {error}")))
}

struct Body {
    response: Response,
    received: usize,
}

impl Body {
    async fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        let chunk = self.response.chunk().await.map_err(broken)?;
        self.received += chunk.as_ref().map_or(0, Bytes::len);
        if self.received > LIMIT_MIB << 20 {
            return Err(Failure::lasting(format!(
                "the answer exceeds {LIMIT_MIB} MiB; set a limit on tokens"
            )));
        }
        Ok(chunk)
    }

    /// The first chunk that is more than the white space with which gateways keep a line open.
    async fn start(&mut self) -> Result<Bytes, Failure> {
        while let Some(chunk) = self.chunk().await? {
            if !chunk.trim_ascii().is_empty() {
                return Ok(chunk);
            }
        }
        Ok(Bytes::new())
    }

    async fn rest(&mut self, mut bytes: Vec<u8>) -> Result<Vec<u8>, Failure> {
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }
}

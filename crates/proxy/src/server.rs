//! Accepts clients' requests, and answers each from an early exchange or from a new one.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use axum::body::BodyDataStream;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use runahead_wire::Api;
use tokio::runtime::Handle;
use tokio::sync::mpsc::unbounded_channel;

use crate::conversation::follow;
use crate::exchange::Exchange;
use crate::observer::Watcher;
use crate::request::Request;
use crate::router::{Arrival, Channel, OutcomeReporter, Update};
use crate::shared::Shared;
use crate::upstream::{Upstream, end_to_end, pass_through};

/// A longer request is only forwarded.
const MAX_REQUEST_BYTES: usize = 8 << 20;

pub(crate) struct Server {
    pub(crate) upstream: Upstream,
    /// The state of the conversations. Without it, every request is only forwarded.
    pub(crate) shared: Option<Arc<Shared>>,
    pub(crate) watcher: Option<Watcher>,
}

impl Server {
    /// Takes requests until the runtime shuts down.
    pub(crate) fn listen(self, listener: TcpListener, runtime: &Handle) -> std::io::Result<()> {
        // The usual 128 waiting connections are too few for clients that start together.
        rustix::net::listen(&listener, 4096)?;
        listener.set_nonblocking(true)?;
        let _inside = runtime.enter();
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
        let service = axum::Router::new().fallback(handle).with_state(Arc::new(self));
        tokio::spawn(axum::serve(listener, service).into_future());
        Ok(())
    }

    async fn route(
        &self,
        api: Option<Api>,
        url: &str,
        request: axum::extract::Request,
    ) -> Result<Response, String> {
        let (head, body) = request.into_parts();
        let (mut headers, mut rest) = (end_to_end(&head.headers), body.into_data_stream());
        let followed = api.zip(self.shared.as_ref()).filter(|(api, _)| *api != Api::Responses);
        let (start, is_whole) =
            read(&mut rest, if followed.is_some() { MAX_REQUEST_BYTES } else { 0 }).await?;
        if let Some((api, shared)) = followed.filter(|_| is_whole) {
            let mut headers = headers.clone();
            ask_uncompressed(&mut headers);
            headers.remove(header::CONTENT_LENGTH);
            if let Some(request) = Request::parse(api, url, &headers, &start) {
                return answer(shared, request.into(), headers).await;
            }
        }
        if api.is_some() && self.watcher.is_some() {
            ask_uncompressed(&mut headers);
        }
        let body = match is_whole {
            true => start.into(),
            false => reqwest::Body::wrap_stream(stream::iter([Ok(start)]).chain(rest)),
        };
        pass_through(self.upstream.request(head.method, url, headers).body(body)).await
    }
}

async fn handle(State(server): State<Arc<Server>>, request: axum::extract::Request) -> Response {
    let url = server.upstream.url(request.uri().path_and_query().map_or("/", |path| path.as_str()));
    let api = Request::api_of(&url).filter(|_| request.method() == Method::POST);
    let response = server.route(api, &url, request).await.unwrap_or_else(bad_gateway);
    match server.watcher.as_ref().zip(api) {
        Some((watcher, api)) => watcher.watch(api, response),
        None => response,
    }
}

fn bad_gateway(cause: String) -> Response {
    // The clients of all three APIs find the message in this shape.
    let message = format!("runahead proxy: {cause}");
    let error = serde_json::json!({ "type": "api_error", "message": message });
    let body = serde_json::json!({ "type": "error", "error": error }).to_string();
    (StatusCode::BAD_GATEWAY, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// An answer that the proxy has to read is asked for uncompressed.
fn ask_uncompressed(headers: &mut HeaderMap) {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}

/// Returns the start of a body, and whether that is all of it. Reading stops after more than
/// `limit` bytes.
async fn read(body: &mut BodyDataStream, limit: usize) -> Result<(Bytes, bool), String> {
    let mut start = Vec::new();
    while start.len() <= limit {
        let Some(chunk) = body.next().await else { return Ok((start.into(), true)) };
        start.extend_from_slice(&chunk.map_err(|error| error.to_string())?);
    }
    Ok((start.into(), false))
}

async fn answer(
    shared: &Arc<Shared>,
    request: Arc<Request>,
    headers: HeaderMap,
) -> Result<Response, String> {
    let at = Instant::now();
    let channel = shared.router.take(&request).unwrap_or_else(|| {
        let number = shared.conversations.fetch_add(1, Ordering::Relaxed);
        let (sender, updates) = unbounded_channel();
        let channel = Channel::new(sender);
        shared.guessing.spawn(follow(shared.clone(), number, channel.clone(), updates));
        channel
    });
    let early = channel.take(&request, shared.settings.max_age);
    let (predicted_by, early) =
        early.map_or((None, None), |early| (Some(early.id), early.exchange));
    channel.send(Update::Arrived(Arrival { request: request.clone(), at, predicted_by }));
    shared.router.put(channel.clone(), request.clone());
    let mut reporter = OutcomeReporter::new(channel, at);
    if let Some(mut exchange) = early
        && exchange.is_usable().await
    {
        return exchange.respond(move |outcome| reporter.report(outcome, true)).await;
    }
    let post = shared.upstream.request(Method::POST, &request.url, headers);
    let exchange = Exchange::start(post, &request, |_| {});
    exchange.respond(move |outcome| reporter.report(outcome, false)).await
}

//! Accepts clients' requests, and answers each from an early exchange or from a new one.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::body::BodyDataStream;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use runahead_method::{Mode, Resolved};
use runahead_runlog::RunFolder;
use runahead_runtime::{Failure, Interrupt, lock};
use runahead_trajectory::{Logs, Warn};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::sync::mpsc::unbounded_channel;

use crate::Options;
use crate::conversation::follow;
use crate::exchange::Exchange;
use crate::request::Request;
use crate::router::{Arrival, Channel, OutcomeReporter, Router, Update};
use crate::shared::Shared;
use crate::store::{RunStore, Totals};
use crate::tenant::Tenants;
use crate::training::Trainer;
use crate::upstream::{Upstream, end_to_end, pass_through};

/// A longer request is only forwarded.
const MAX_REQUEST_BYTES: usize = 8 << 20;

/// The early requests of all conversations together may take this much memory.
const MAX_EARLY_BYTES: usize = 256 << 20;

const NOTICE_INTERVAL: Duration = Duration::from_secs(5);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub enum Notice {
    /// The drafter is trained, and requests are taken at this address.
    Ready(SocketAddr),
    /// The totals are sent every few seconds if they have changed, and at the end.
    Totals(Totals),
}

/// Serves until it is interrupted.
pub fn serve(
    options: &Options,
    interrupt: &Interrupt,
    warn: Warn<'_>,
    mut notify: impl FnMut(Notice),
) -> Result<(), Failure> {
    let upstream = Upstream::new(&options.upstream)
        .map_err(|error| Failure::new(format!("--upstream: {error}")))?;
    let Resolved { settings, recipe, setup, .. } =
        options.method.resolve(Mode::Proxy, true, warn)?;
    let training = Logs::find(&options.train, warn).read_all().map_err(Failure::new)?;
    let cannot_listen =
        |error| Failure::new(format!("cannot listen on {}: {error}", options.listen));
    let listener = TcpListener::bind(options.listen).map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    if !address.ip().is_loopback() {
        warn(format!(
            "warning: other machines can reach {address}, and their keys travel to it unencrypted"
        ));
    }
    let folder = options.out.as_ref().map(|out| RunFolder::create(out, setup)).transpose()?;
    let (serving, guessing) =
        (Runtime::new().map_err(Failure::new)?, Runtime::new().map_err(Failure::new)?);
    let shared = Arc::new(Shared {
        upstream,
        looks_ahead: settings.actor_slots > 1 && !recipe.is_empty(),
        settings,
        router: Router::default(),
        tenants: Tenants::default(),
        trainer: Trainer::start(recipe, training),
        is_stored: folder.is_some(),
        store: Mutex::new(RunStore::new(folder)),
        memory: Semaphore::new(MAX_EARLY_BYTES).into(),
        serving: serving.handle().clone(),
        guessing: guessing.handle().clone(),
        conversations: AtomicU64::new(0),
    });
    listen(listener, &shared).map_err(cannot_listen)?;
    notify(Notice::Ready(address));
    let (mut reported, mut last) = (Totals::default(), Instant::now());
    while interrupt.check().is_ok() {
        std::thread::sleep(Duration::from_millis(50));
        if last.elapsed() >= NOTICE_INTERVAL {
            let totals = lock(&shared.store).totals();
            if totals != reported {
                notify(Notice::Totals(totals));
            }
            (reported, last) = (totals, Instant::now());
        }
    }
    serving.shutdown_timeout(Duration::from_secs(1));
    shared.router.end_all();
    let deadline = Instant::now() + SHUTDOWN_TIMEOUT;
    while guessing.metrics().num_alive_tasks() > 0 && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut store = lock(&shared.store);
    notify(Notice::Totals(store.totals()));
    store.finish()
}

fn listen(listener: TcpListener, shared: &Arc<Shared>) -> std::io::Result<()> {
    // Both limits are raised, because the usual 1024 files and 128 waiting connections would do for
    // only about 200 conversations.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    rustix::net::listen(&listener, 4096)?;
    listener.set_nonblocking(true)?;
    let _inside = shared.serving.enter();
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    let service = axum::Router::new().fallback(handle).with_state(shared.clone());
    tokio::spawn(axum::serve(listener, service).into_future());
    Ok(())
}

async fn handle(State(shared): State<Arc<Shared>>, request: axum::extract::Request) -> Response {
    route(&shared, request).await.unwrap_or_else(|cause| {
        // The clients of both APIs find the message in this shape.
        let error = serde_json::json!({ "type": "api_error", "message": format!("runahead proxy: {cause}") });
        let body = serde_json::json!({ "type": "error", "error": error }).to_string();
        (StatusCode::BAD_GATEWAY, [(header::CONTENT_TYPE, "application/json")], body).into_response()
    })
}

async fn route(shared: &Arc<Shared>, request: axum::extract::Request) -> Result<Response, String> {
    let (head, body) = request.into_parts();
    let url = shared.upstream.url(head.uri.path_and_query().map_or("/", |path| path.as_str()));
    let (headers, mut rest) = (end_to_end(&head.headers), body.into_data_stream());
    let api = Request::api_of(&url).filter(|_| head.method == Method::POST);
    let (start, is_whole) =
        read(&mut rest, if api.is_some() { MAX_REQUEST_BYTES } else { 0 }).await?;
    if let Some(api) = api.filter(|_| is_whole) {
        // The answer has to be read, so it is asked for uncompressed.
        let mut headers = headers.clone();
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::CONTENT_LENGTH);
        if let Some(request) = Request::parse(api, &url, &headers, &start) {
            return answer(shared, request.into(), headers).await;
        }
    }
    let request = shared.upstream.request(head.method, &url, headers);
    let body = match is_whole {
        true => start.into(),
        false => reqwest::Body::wrap_stream(stream::iter([Ok(start)]).chain(rest)),
    };
    pass_through(request.body(body)).await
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

//! Builds a model's requests, sends them, and retries those that fail.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use runahead_wire::{Failure, Model, Reader, estimate_tokens};
use serde_json::Value;

use crate::endpoint::is_local;
use crate::receive::{broken, explain, receive, within};
use crate::retry::{LONGEST_WAIT, backoff};
use crate::secrets::Secrets;
use crate::{Answer, Api, Endpoint, EndpointError, Error, Progress, Prompt};

/// A client of one model. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    shared: Arc<Shared>,
}

struct Shared {
    endpoint: Endpoint,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
    http: reqwest::Client,
}

/// The bytes that are sent for a prompt. Equal endpoints and prompts give equal requests.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request(Bytes);

impl Request {
    pub fn body(&self) -> &[u8] {
        &self.0
    }

    /// Returns the tokens of this request and its answer as the server counted them, or else as
    /// estimated from their size.
    pub fn tokens(&self, answer: Option<&Answer>) -> u64 {
        let usage = answer.and_then(|answer| answer.usage);
        usage.map_or_else(|| estimate_tokens(&self.0, answer), |usage| usage.total())
    }
}

impl Client {
    /// Checks the URL and the key, without connecting.
    pub fn new(endpoint: Endpoint) -> Result<Self, EndpointError> {
        let url = endpoint.url()?;
        let key = endpoint.key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let headers = headers(endpoint.api, key)?;
        let unusable = |error| EndpointError::Http(explain(error));
        let http = http_client(&url).map_err(unusable)?;
        // reqwest turns a URL's user and password into a header, which a server may echo too.
        let bare = http.post(url.clone()).build().map_err(unusable)?;
        let basic = bare
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Basic "));
        let secrets = Secrets::new(&url, key.into_iter().chain(basic));
        Ok(Self { shared: Arc::new(Shared { endpoint, url, headers, secrets, http }) })
    }

    pub fn request(&self, prompt: &Prompt<'_>) -> Request {
        let Shared { endpoint, url, .. } = &*self.shared;
        let host = url.host_str().unwrap_or_default();
        let model = Model { name: &endpoint.model, host, max_tokens: endpoint.max_tokens };
        let mut body = endpoint.api.request(&model, prompt);
        if let Value::Object(fields) = &mut body {
            fields.extend(endpoint.extra_body.clone());
            // This also removes the optional fields that the dialect left null.
            fields.retain(|_, value| !value.is_null());
        }
        Request(body.to_string().into())
    }

    /// Sends a request and waits for its answer. Dropping the future closes the connection, which
    /// tells the server to stop generating.
    pub async fn send(
        &self,
        request: &Request,
        may_retry: bool,
        mut progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Answer, Error> {
        let mut waits = backoff(if may_retry { self.shared.endpoint.retries } else { 0 });
        loop {
            let reader = Reader::new(self.shared.endpoint.api).with_progress(&mut progress);
            let mut failure = match self.attempt(request, reader).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            self.shared.secrets.scrub(failure.error.message_mut());
            let Some(wait) = waits.next().filter(|_| failure.is_transient) else {
                return Err(failure.error);
            };
            let wait = failure.retry_after.unwrap_or(wait).min(LONGEST_WAIT);
            progress(Progress::Retrying { wait, cause: &failure.error });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, request: &Request, reader: Reader<'_>) -> Result<Answer, Failure> {
        let Shared { endpoint, url, headers, http, .. } = &*self.shared;
        let post = http.post(url.clone()).headers(headers.clone()).body(request.0.clone());
        let response =
            within(endpoint.stall, "response", async { post.send().await.map_err(broken) }).await?;
        receive(response, reader, endpoint.stall).await
    }
}

fn headers(api: Api, key: Option<&str>) -> Result<HeaderMap, EndpointError> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let (name, scheme) = match api {
        Api::Chat | Api::Responses => ("authorization", "Bearer "),
        Api::Messages => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            ("x-api-key", "")
        }
    };
    if let Some(key) = key {
        let mut value =
            HeaderValue::try_from(format!("{scheme}{key}")).map_err(|_| EndpointError::Key)?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// Builds an HTTP client with the settings of [`http_builder`]. MCP connections use it too.
pub fn http_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    http_builder(url).build()
}

/// Returns the HTTP settings for a server at `url`.
pub fn http_builder(url: &Url) -> reqwest::ClientBuilder {
    // This fails only if the process has a provider already, and that one will do.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but aws-lc is slow to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("runahead/", env!("CARGO_PKG_VERSION")))
        // HTTP/2 would keep the connection of a dropped request, and a gateway may then keep generating.
        .http1_only()
        // A redirect would carry the prompt, and Anthropic's key header, to another host.
        .redirect(Policy::none());
    if is_local(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates takes time, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

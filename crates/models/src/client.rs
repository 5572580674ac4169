//! Builds requests, sends them, and tries again.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use serde_json::Value;

use crate::endpoint::is_local;
use crate::failure::Failure;
use crate::receive::{broken, explain, receive, within};
use crate::reply::{Listener, Reader};
use crate::retry::{LONGEST_WAIT, backoff};
use crate::secrets::Secrets;
use crate::{Answer, Api, Endpoint, Error, Progress, Prompt, chat, messages, responses};

/// A client of one model. Clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    url: Url,
    headers: HeaderMap,
    secrets: Secrets,
    http: reqwest::Client,
}

/// What is sent for a prompt. Equal endpoints and prompts give equal requests.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request(Bytes);

impl Request {
    pub fn body(&self) -> &[u8] {
        &self.0
    }
}

impl Client {
    /// Checks the URL and the key, without connecting.
    pub fn new(endpoint: Endpoint) -> Result<Self, String> {
        let url = endpoint.url()?;
        let key = endpoint.key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let headers = headers(endpoint.api, key)?;
        let unusable = |error| format!("cannot set up HTTP: {}", explain(error));
        let http = http_client(&url).map_err(unusable)?;
        // reqwest turns a URL's user and password into a header, which a server may echo too.
        let bare = http.post(url.clone()).build().map_err(unusable)?;
        let basic = bare
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Basic "));
        let secrets = Secrets::new(&url, key.into_iter().chain(basic));
        Ok(Self(Arc::new(Shared { endpoint, url, headers, secrets, http })))
    }

    pub fn request(&self, prompt: &Prompt<'_>) -> Request {
        let Shared { endpoint, url, .. } = &*self.0;
        let mut body = match endpoint.api {
            Api::Chat => chat::body(endpoint, url.host_str().unwrap_or_default(), prompt),
            Api::Responses => responses::body(endpoint, prompt),
            Api::Messages => messages::body(endpoint, prompt),
        };
        if let Value::Object(fields) = &mut body {
            fields.extend(endpoint.extra_body.clone());
            // This also removes the optional fields that the API's own code left null.
            fields.retain(|_, value| !value.is_null());
        }
        Request(body.to_string().into())
    }

    /// Dropping the future closes the connection, which tells the server to stop generating.
    pub async fn send(
        &self,
        request: &Request,
        may_retry: bool,
        mut progress: impl FnMut(Progress<'_>) + Send,
    ) -> Result<Answer, Error> {
        let mut waits = backoff(if may_retry { self.0.endpoint.retries } else { 0 });
        loop {
            let mut failure = match self.attempt(request, &mut progress).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            self.0.secrets.scrub(failure.error.message_mut());
            let Some(wait) = waits.next().filter(|_| failure.passing) else {
                return Err(failure.error);
            };
            let wait = failure.retry_after.unwrap_or(wait).min(LONGEST_WAIT);
            progress(Progress::Retrying { wait, cause: &failure.error });
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(&self, request: &Request, listener: Listener<'_>) -> Result<Answer, Failure> {
        let Shared { endpoint, url, headers, http, .. } = &*self.0;
        let post = http.post(url.clone()).headers(headers.clone()).body(request.0.clone());
        let response =
            within(endpoint.stall, "response", async { post.send().await.map_err(broken) }).await?;
        receive(response, Reader::new(endpoint.api, listener), endpoint.stall).await
    }
}

fn headers(api: Api, key: Option<&str>) -> Result<HeaderMap, String> {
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
        let mut value = HeaderValue::try_from(format!("{scheme}{key}"))
            .map_err(|_| "the API key contains a line break or another control character")?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

/// For MCP servers too.
pub fn http_client(url: &Url) -> reqwest::Result<reqwest::Client> {
    http_builder(url).build()
}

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

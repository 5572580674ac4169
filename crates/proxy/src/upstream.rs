//! Connects to the provider, and forwards the requests and responses that the proxy does not read.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::{RequestBuilder, Url};
use runahead_models::{explain, http_builder};

use crate::request::Request;

/// An idle connection is dropped after this time. Common servers close theirs after five seconds,
/// and a request that is sent at that moment fails.
const LONGEST_IDLE: Duration = Duration::from_secs(4);

const HOP_BY_HOP_HEADERS: &str = "connection expect host keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade";

#[derive(Clone)]
pub(crate) struct Upstream {
    base: Url,
    http: reqwest::Client,
    /// Early requests have their own pool. Cancelling one closes its connection, and the client's
    /// own requests should find theirs open.
    early: reqwest::Client,
}

/// The reason why an upstream cannot be used. No message quotes the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    #[error("it must be an http(s) URL without a login or a query")]
    Url,
    #[error("{0}")]
    Http(String),
}

impl Upstream {
    /// Checks the URL, without connecting.
    pub(crate) fn new(url: &str) -> Result<Self, UpstreamError> {
        let is_plain = |url: &Url| {
            let extras = (url.username(), url.password(), url.query(), url.fragment());
            matches!(url.scheme(), "http" | "https") && extras == ("", None, None, None)
        };
        let base = Url::parse(url.trim()).ok().filter(is_plain).ok_or(UpstreamError::Url)?;
        let build = || http_builder(&base).pool_idle_timeout(LONGEST_IDLE).build();
        let client = || build().map_err(|error| UpstreamError::Http(explain(error)));
        Ok(Self { http: client()?, early: client()?, base })
    }

    /// Removes the base URL's path and returns it. Every target is then forwarded as it is.
    pub(crate) fn take_path(&mut self) -> String {
        let path = self.base.path().trim_end_matches('/').into();
        self.base.set_path("");
        path
    }

    /// Joins the base URL and a request's target. Users write a path such as `/v1` in the upstream,
    /// in the agent's base URL, or in both.
    pub(crate) fn url(&self, target: &str) -> String {
        let (base, path) = (self.base.as_str(), self.base.path());
        let (base, path) = (base.trim_end_matches('/'), path.trim_end_matches('/'));
        let doubled = [path, "/v1"].into_iter().filter(|end| path.ends_with(end));
        let mut rests = doubled.filter_map(|start| target.strip_prefix(start));
        let rest = rests.find(|rest| rest.starts_with('/')).unwrap_or(target);
        format!("{base}/{}", rest.strip_prefix('/').unwrap_or(rest))
    }

    pub(crate) fn request(&self, method: Method, url: &str, headers: HeaderMap) -> RequestBuilder {
        self.http.request(method, url).headers(headers)
    }

    pub(crate) fn early_request(&self, request: &Request) -> RequestBuilder {
        self.early.post(&request.url).headers(request.headers.clone())
    }
}

pub(crate) async fn pass_through(request: RequestBuilder) -> Result<Response, String> {
    let answer = request.send().await.map_err(explain)?;
    let (status, headers) = (answer.status(), end_to_end(answer.headers()));
    Ok(response(status, headers, answer.bytes_stream().map(|chunk| chunk.map_err(explain))))
}

/// Builds a streamed response, which breaks off where `body` fails.
pub(crate) fn response(
    status: StatusCode,
    headers: HeaderMap,
    body: impl Stream<Item = Result<Bytes, String>> + Send + 'static,
) -> Response {
    let body = body.then(|piece| async move {
        if piece.is_err() {
            // hyper flushes the earlier chunks only while it waits for the next.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        piece
    });
    let mut response = Response::new(Body::from_stream(body));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

pub(crate) fn is_uncompressed(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_ENCODING).is_none_or(|name| name == "identity")
}

/// Leaves out the headers that are about one connection.
pub(crate) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let mut kept = headers.clone();
    for name in named.flat_map(|list| list.split(',')).chain(HOP_BY_HOP_HEADERS.split(' ')) {
        kept.remove(name.trim());
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_both_sides_give_is_written_once() {
        for (base, target, path) in [
            ("", "/v1/messages?a=%20", "/v1/messages?a=%20"),
            ("/v1", "/chat/completions", "/v1/chat/completions"),
            ("/v1/", "/v1/messages", "/v1/messages"),
            ("/api/v1", "/v1/models", "/api/v1/models"),
            ("/api/v1", "/api/v1/models", "/api/v1/models"),
            ("/api", "/v1/models", "/api/v1/models"),
            ("/v1", "/v1beta/models", "/v1/v1beta/models"),
            ("", "//127.0.0.2/a", "//127.0.0.2/a"),
            ("", "*", "/*"),
        ] {
            let upstream = Upstream::new(&format!("http://127.0.0.1:1{base}")).unwrap();
            assert_eq!(upstream.url(target), format!("http://127.0.0.1:1{path}"));
        }
    }
}

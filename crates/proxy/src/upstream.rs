//! The provider: its address, and what passes to it and back untouched.

use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::Response;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use reqwest::{RequestBuilder, Url};
use runahead_models::{explain, http_builder};

use crate::request::Request;

/// Common servers close an idle connection after five seconds, and a request that crosses that fails.
const LONGEST_IDLE: Duration = Duration::from_secs(4);

const OF_ONE_HOP: &str = "connection expect host keep-alive proxy-authorization proxy-connection te trailer transfer-encoding upgrade";

pub struct Upstream {
    base: Url,
    http: reqwest::Client,
    /// A cancelled request takes its connection with it, and a client's own should find theirs open.
    early: reqwest::Client,
}

impl Upstream {
    /// Checks the URL, without connecting. An error does not quote it, since it may hold a password.
    pub fn new(url: &str) -> Result<Self, String> {
        let is_plain = |it: &Url| {
            matches!(it.scheme(), "http" | "https")
                && (it.username(), it.password(), it.query(), it.fragment())
                    == ("", None, None, None)
        };
        let base = Url::parse(url.trim()).ok().filter(is_plain);
        let base = base.ok_or("it must be an http(s) URL without a login or a query")?;
        let client =
            || http_builder(&base).pool_idle_timeout(LONGEST_IDLE).build().map_err(explain);
        Ok(Self { http: client()?, early: client()?, base })
    }

    /// Users write a path such as `/v1` in the upstream, in the agent's base URL, or in both.
    pub(crate) fn url(&self, target: &str) -> String {
        let (base, path) = (self.base.as_str(), self.base.path());
        let (base, path) = (base.trim_end_matches('/'), path.trim_end_matches('/'));
        let doubled = [path, "/v1"].into_iter().filter(|it| path.ends_with(it));
        let rest = doubled.filter_map(|it| target.strip_prefix(it)).find(|it| it.starts_with('/'));
        let rest = rest.unwrap_or(target);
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
    Ok(response(status, headers, answer.bytes_stream().map(|it| it.map_err(explain))))
}

/// It breaks off where its body does.
pub(crate) fn response(
    status: StatusCode,
    headers: HeaderMap,
    body: impl Stream<Item = Result<Bytes, String>> + Send + 'static,
) -> Response {
    let body = body.then(|piece| async move {
        if piece.is_err() {
            // hyper writes out what came before only while it waits.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        piece
    });
    let mut response = Response::new(Body::from_stream(body));
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

/// Leaves out the headers that are about one connection.
pub(crate) fn end_to_end(headers: &HeaderMap) -> HeaderMap {
    let named = headers.get_all(header::CONNECTION).iter().filter_map(|it| it.to_str().ok());
    let mut kept = headers.clone();
    for name in named.flat_map(|it| it.split(',')).chain(OF_ONE_HOP.split(' ')) {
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

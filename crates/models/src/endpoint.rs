//! Describes where a model is served, and derives the URL for its requests.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::Url;
use runahead_wire::Api;
use serde_json::{Map, Value};

/// A model and its server. The type is not `Debug`, because the key and the URL hold secrets.
#[derive(Clone)]
pub struct Endpoint {
    pub api: Api,
    pub base_url: String,
    pub model: String,
    pub key: Option<String>,
    /// Each request carries these names and values, in place of any header of the same name. The
    /// values are taken to be secret.
    pub headers: Vec<(String, String)>,
    pub max_tokens: Option<u32>,
    /// These fields are merged into the body last. A null removes a field.
    pub extra_body: Map<String, Value>,
    /// The longest wait for the headers, or for the next event that carries content.
    pub stall: Duration,
    pub retries: u32,
}

/// The reason why an endpoint cannot be used. No message quotes the URL, the key or a header,
/// which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("the base URL is not valid ({0}); write it as https://host/v1")]
    Url(String),
    #[error("the base URL must start with http:// or https://")]
    Scheme,
    #[error("the API key contains a line break or another control character")]
    Key,
    #[error("extra header number {0} has a name or a value that cannot be sent")]
    Header(usize),
    #[error("cannot set up HTTP: {0}")]
    Http(String),
}

impl Endpoint {
    /// Returns the URL to post to.
    pub(crate) fn url(&self) -> Result<Url, EndpointError> {
        let invalid = |error| EndpointError::Url(format!("{error}"));
        let mut url = Url::parse(self.base_url.trim()).map_err(invalid)?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(EndpointError::Scheme);
        }
        let route = self.api.route();
        let path = url.path().trim_end_matches('/');
        let base = path.strip_suffix(route).unwrap_or(path);
        // Anthropic's SDK adds the version to any base. OpenAI's takes a path as it stands, and
        // some have no `/v1` at the end, such as Gemini's `/v1beta/openai`.
        let lacks_version = match self.api {
            _ if base != path => false,
            Api::Messages => !base.ends_with("/v1"),
            Api::Chat | Api::Responses => base.is_empty(),
        };
        let path = format!("{base}{}{route}", if lacks_version { "/v1" } else { "" });
        url.set_path(&path);
        Ok(url)
    }
}

/// Returns whether the URL names this machine. `0.0.0.0` counts, because servers print it as their
/// address and users copy it.
pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

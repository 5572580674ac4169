//! Where a model is served, and the address that follows from it.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    /// The environment variable from which the provider's own SDK takes its key.
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Chat | Self::Responses => "OPENAI_API_KEY",
            Self::Messages => "ANTHROPIC_API_KEY",
        }
    }
}

/// Not `Debug`, because the key and the URL hold secrets.
#[derive(Clone)]
pub struct Endpoint {
    pub api: Api,
    pub base_url: String,
    pub model: String,
    pub key: Option<String>,
    pub max_tokens: Option<u32>,
    /// Merged into the body last. A null removes a field.
    pub extra_body: Map<String, Value>,
    /// The longest wait for the headers, or for the next event that carries content.
    pub stall: Duration,
    pub retries: u32,
}

impl Endpoint {
    /// The address to post to. Errors do not quote the URL, which may hold a password.
    pub(crate) fn url(&self) -> Result<Url, String> {
        let mut url = Url::parse(self.base_url.trim()).map_err(|error| {
            format!("the base URL is not valid ({error}); write it as https://host/v1")
        })?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err("the base URL must start with http:// or https://".into());
        }
        let route = match self.api {
            Api::Chat => "/chat/completions",
            Api::Responses => "/responses",
            Api::Messages => "/messages",
        };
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

/// Whether the URL names this machine. Servers print `0.0.0.0` as their address, and users copy it.
pub(crate) fn is_local(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    }
}

//! Describes where a live run's model is served, with the key that the environment holds.

use std::time::Duration;

use runahead_models::{Api, Endpoint};
use runahead_runtime::Failure;

use crate::options::Options;

pub(crate) fn of_actor(
    Options { model: flags, drafting, .. }: &Options,
) -> Result<Endpoint, Failure> {
    let (Some(base_url), Some(model)) = (flags.base_url.clone(), flags.model.clone()) else {
        return Err(Failure::new("--base-url and --model are needed"));
    };
    let is_anthropic = base_url.split('/').nth(2) == Some("api.anthropic.com");
    let api = flags.api.map_or(if is_anthropic { Api::Messages } else { Api::Chat }, Api::from);
    if drafting.self_probe && !matches!(api, Api::Chat) {
        return Err(Failure::new("--self-probe needs --api chat"));
    }
    Ok(Endpoint {
        api,
        base_url,
        model,
        key: std::env::var(api.key_variable()).ok().filter(|key| !key.is_empty()),
        headers: Vec::new(),
        max_tokens: flags.max_output_tokens,
        extra_body: flags.extra_body.clone().unwrap_or_default(),
        stall: Duration::from_secs_f64(flags.inference_timeout),
        retries: flags.retries,
    })
}

//! Makes the clients of a live run's models, with the keys that the environment holds.

use std::time::Duration;

use runahead_models::{Api, Client, Endpoint};
use runahead_runtime::Failure;

use crate::options::{ApiName, Options};

/// A drafter model writes only a few calls.
const MOST_DRAFTER_TOKENS: u32 = 1024;

/// Returns the client of the actor, and that of the drafter model if there is one.
pub(crate) fn clients(
    Options { model: flags, drafting, .. }: &Options,
) -> Result<(Client, Option<Client>), Failure> {
    let (Some(base_url), Some(model)) = (flags.base_url.clone(), flags.model.clone()) else {
        return Err(Failure::new("--base-url and --model are needed"));
    };
    let api = match flags.api {
        Some(ApiName::Responses) => Api::Responses,
        Some(ApiName::Messages) => Api::Messages,
        None if base_url.split('/').nth(2) == Some("api.anthropic.com") => Api::Messages,
        Some(ApiName::Chat) | None => Api::Chat,
    };
    if drafting.self_probe && !matches!(api, Api::Chat) {
        return Err(Failure::new("--self-probe needs --api chat"));
    }
    let actor = Endpoint {
        api,
        base_url,
        model,
        key: key(api.key_variable()),
        max_tokens: flags.max_output_tokens,
        extra_body: flags.extra_body.clone().unwrap_or_default(),
        stall: Duration::from_secs_f64(flags.inference_timeout),
        retries: flags.retries,
    };
    let drafter = drafting.drafter_model.clone().map(|model| {
        let (extra_body, max_tokens) = (Default::default(), Some(MOST_DRAFTER_TOKENS));
        let beside_actor = Endpoint { model, extra_body, max_tokens, ..actor.clone() };
        let Some(base_url) = drafting.drafter_base_url.clone() else { return beside_actor };
        // The actor's key goes to no other host.
        Endpoint { api: Api::Chat, base_url, key: key("RUNAHEAD_DRAFTER_API_KEY"), ..beside_actor }
    });
    let client = |endpoint| Client::new(endpoint).map_err(Failure::new);
    Ok((client(actor)?, drafter.map(client).transpose()?))
}

fn key(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|key| !key.is_empty())
}

//! The actor as its own drafter (SPORK): while it writes, the same model is made to name its call.

use std::sync::Arc;

use runahead_models::{Message, Mode};
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::Turn;
use tokio::runtime::Handle;

use super::feed::{ActorFeed, OwnRequest};
use super::model::DraftingModel;
use crate::prompter::Prompter;

const MOST_PROBES: usize = 5;
/// This is about 50 tokens.
const BYTES_BETWEEN_PROBES: usize = 200;
/// A call is run only if its least likely token is this likely.
const LEAST_TOKEN_CHANCE: f64 = 0.9;

pub(crate) struct Probe(DraftingModel);

impl Probe {
    pub(crate) fn new(actor: Prompter, feed: ActorFeed, runtime: Handle) -> Self {
        Self(DraftingModel::new("the probe", 0.8, actor, feed, runtime))
    }
}

impl Drafter for Probe {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.0.judge(turn);
    }

    fn draft_beside_actor(&mut self, request: &DraftRequest) {
        self.0.spawn(request, probe(self.0.clone(), request.clone(), self.0.feed.latest()));
    }
}

async fn probe(model: DraftingModel, request: DraftRequest, (history, mut written): OwnRequest) {
    // The first token shows that the server has the prompt in its cache.
    let mut due = 1;
    for _ in 0..MOST_PROBES {
        let Ok(text) = written.wait_for(|text| text.len() >= due).await.map(|text| text.clone())
        else {
            return;
        };
        due = text.len() + BYTES_BETWEEN_PROBES;
        let mut messages = history.to_vec();
        messages.push(Message::Assistant { text, reasoning: None, actions: Vec::new() });
        messages.push(Message::User("Make the tool call now.".into()));
        let Some(answer) = model.ask(&request, &messages, Mode::Probe).await else { return };
        match answer.least_token_chance {
            None => {
                return model.complain(&request, "the server gives no log probabilities for calls");
            }
            Some(chance) if chance >= LEAST_TOKEN_CHANCE && !answer.calls.is_empty() => {
                return model.offer(&request, vec![answer.calls]);
            }
            Some(_) => {}
        }
    }
}

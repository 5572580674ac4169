//! Uses the actor as its own drafter, as SPORK does. While the actor writes, the same model is made
//! to name its call.

use std::sync::Arc;

use runahead_models::{Message, Mode};
use runahead_runtime::{DraftRequest, Drafter};
use runahead_trajectory::Turn;

use super::feed::OwnRequest;
use super::model::{DraftingModel, Role};

const MOST_PROBES: usize = 5;
/// This is about 50 tokens.
const BYTES_BETWEEN_PROBES: usize = 200;
/// A call is run only if its least likely token is this likely.
const LEAST_TOKEN_CHANCE: f64 = 0.9;

pub(crate) struct Probe {
    pub(crate) model: DraftingModel,
}

impl Probe {
    pub(crate) const ROLE: Role = Role { name: "the probe", prior: 0.8 };
}

impl Drafter for Probe {
    fn commit(&mut self, turn: &Arc<Turn>) {
        self.model.judge(turn);
    }

    fn draft_beside_actor(&mut self, request: &DraftRequest) {
        let work = probe(self.model.clone(), request.clone(), self.model.feed.latest());
        self.model.spawn(request, work);
    }
}

async fn probe(model: DraftingModel, request: DraftRequest, (history, mut written): OwnRequest) {
    // The first token shows that the server has the prompt in its cache.
    let mut due = 1;
    for _ in 0..MOST_PROBES {
        let text = written.wait_for(|text| text.len() >= due).await.map(|text| text.clone());
        let Ok(text) = text else { return };
        due = text.len() + BYTES_BETWEEN_PROBES;
        let mut messages = history.to_vec();
        messages.push(Message::Assistant { text, reasoning: None, actions: Vec::new() });
        messages.push(Message::User("Make the tool call now.".into()));
        let Some(answer) = model.ask(&request, &messages, Mode::Probe).await else { return };
        let Some(chance) = answer.least_token_chance else {
            return model.complain(&request, "the server gives no log probabilities for calls");
        };
        if chance >= LEAST_TOKEN_CHANCE && !answer.calls.is_empty() {
            return model.offer(&request, vec![answer.calls]);
        }
    }
}

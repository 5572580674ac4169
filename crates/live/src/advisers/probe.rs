//! The actor as its own drafter (SPORK): while it writes, the same model is made to name its call.

use runahead_engine::RequestId;
use runahead_models::{Message, Mode};
use tokio::sync::watch;

use super::Adviser;
use crate::prompter::Prompter;

const MOST_PROBES: usize = 5;
/// About 50 tokens.
const BYTES_BETWEEN_PROBES: usize = 200;
/// A call is run only if its least likely token is this likely.
const CONFIDENT: f64 = 0.9;

pub(super) async fn guess(
    id: RequestId,
    history: Vec<Message>,
    mut written: watch::Receiver<String>,
    prompter: Prompter,
    adviser: Adviser,
) {
    // The first token shows that the server has the prompt in its cache.
    let mut due = 1;
    for _ in 0..MOST_PROBES {
        let Ok(text) = written.wait_for(|text| text.len() >= due).await.map(|it| it.clone()) else {
            return;
        };
        due = text.len() + BYTES_BETWEEN_PROBES;
        let mut messages = history.clone();
        messages.push(Message::Assistant { text, reasoning: None, actions: Vec::new() });
        messages.push(Message::User("Make the tool call now.".into()));
        let Some(answer) = adviser.ask(&prompter, prompter.request(&messages, Mode::Probe)).await
        else {
            return;
        };
        match answer.least_token_chance {
            None => return adviser.complain("the server gives no log probabilities for calls"),
            Some(chance) if chance >= CONFIDENT && !answer.calls.is_empty() => {
                return adviser.offer(id, vec![answer.calls]);
            }
            Some(_) => {}
        }
    }
}

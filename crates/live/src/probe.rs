//! Uses the actor as its own drafter, as SPORK does. While the actor writes, the same model is made
//! to name its call.

use std::sync::{Arc, Mutex};

use runahead_drafters::Cost;
use runahead_engine::{Draft, DraftTurn};
use runahead_models::{Message, Mode};
use runahead_runtime::{DraftRequest, Drafter, lock};
use runahead_trajectory::{Call, Speaker, Turn};
use tokio::runtime::Handle;

use crate::feed::{ActorFeed, OwnRequest};

const MOST_PROBES: usize = 5;
/// This is about 50 tokens.
const BYTES_BETWEEN_PROBES: usize = 200;
/// A call is run only if its least likely token is this likely.
const LEAST_TOKEN_CHANCE: f64 = 0.9;

/// A guess has this chance before any has been judged, which counts as this many judged ones.
const FIRST_CHANCE: f64 = 0.8;
const WEIGHT_OF_FIRST_CHANCE: f64 = 4.0;

#[derive(Clone)]
pub(crate) struct Probe {
    feed: ActorFeed,
    runtime: Handle,
    /// This holds the first call of the guess for the present turn.
    guess: Arc<Mutex<Option<Call>>>,
    hits: u32,
    tries: u32,
}

impl Probe {
    pub(crate) fn new(feed: ActorFeed, runtime: Handle) -> Self {
        Self { feed, runtime, guess: Arc::default(), hits: 0, tries: 0 }
    }

    async fn probe(self, question: DraftRequest, own: OwnRequest) {
        let OwnRequest { prompter, history, mut written } = own;
        // The first token shows that the server has the prompt in its cache.
        let mut due = 1;
        for _ in 0..MOST_PROBES {
            let text = written.wait_for(|text| text.len() >= due).await.map(|text| text.clone());
            let Ok(text) = text else { return };
            due = text.len() + BYTES_BETWEEN_PROBES;
            let mut messages = history.to_vec();
            messages.push(Message::Assistant { text, reasoning: None, actions: Vec::new() });
            messages.push(Message::User("Make the tool call now.".into()));
            let request = prompter.request(&messages, Mode::Probe);
            let mut cost = Cost::begin(&question, &request);
            let answer = match prompter.client.send(&request, false, |_| {}).await {
                Ok(answer) => answer,
                Err(error) => return cost.fail(error.to_string()),
            };
            cost.pay(&request, &answer);
            let Some(chance) = answer.least_token_chance else {
                return cost.fail("the server gives no log probabilities for calls".into());
            };
            if chance >= LEAST_TOKEN_CHANCE && !answer.calls.is_empty() {
                return self.offer(&question, answer.calls);
            }
        }
    }

    /// The guess gets the probe's hit rate in this run as its chance.
    fn offer(&self, question: &DraftRequest, calls: Vec<Call>) {
        *lock(&self.guess) = calls.first().cloned();
        let (hits, tries) = (f64::from(self.hits), f64::from(self.tries));
        let chance =
            (hits + FIRST_CHANCE * WEIGHT_OF_FIRST_CHANCE) / (tries + WEIGHT_OF_FIRST_CHANCE);
        let mut turn = DraftTurn::new(calls, chance);
        // Nothing is known of the actor's prose, so a lookahead on the turn is an even bet.
        turn.silence = 0.5;
        question.offer(vec![Draft::new(vec![turn])]);
    }
}

impl Drafter for Probe {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let guess = lock(&self.guess).take().filter(|_| turn.speaker == Speaker::Actor);
        if let Some(is_right) = guess.map(|guess| turn.calls().any(|call| *call == guess)) {
            tracing::info!("the probe was {}", if is_right { "right" } else { "wrong" });
            (self.tries, self.hits) = (self.tries + 1, self.hits + u32::from(is_right));
        }
    }

    /// Aborting the task closes its connection.
    fn draft_beside_actor(&mut self, request: &DraftRequest) {
        let work = self.clone().probe(request.clone(), self.feed.latest());
        let task = self.runtime.spawn(work).abort_handle();
        request.on_cancel(move || task.abort());
    }
}

//! What the model drafters have in common: asking, counting the cost, and keeping score.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use runahead_engine::{Draft, DraftTurn};
use runahead_models::{Answer, Message, Mode};
use runahead_runtime::{DraftRequest, DrafterReport};
use runahead_trajectory::{Call, Speaker, Turn};
use tokio::runtime::Handle;

use super::feed::ActorFeed;
use crate::prompter::Prompter;

/// The prior chance counts as this many judged guesses.
const WEIGHT_OF_PRIOR: f64 = 4.0;

#[derive(Clone)]
pub(super) struct DraftingModel {
    name: &'static str,
    /// The chance that its guesses get before any has been judged.
    prior: f64,
    prompter: Prompter,
    pub(super) feed: ActorFeed,
    runtime: Handle,
    score: Arc<Mutex<Score>>,
}

#[derive(Default)]
pub(super) struct Score {
    /// The first call of the model's guess for this turn.
    guess: Option<Call>,
    hits: u32,
    tries: u32,
    /// Each wrong guess, with the call that came instead.
    pub(super) misses: Vec<(Call, Call)>,
    has_complained: bool,
}

impl DraftingModel {
    pub(super) fn new(
        name: &'static str,
        prior: f64,
        prompter: Prompter,
        feed: ActorFeed,
        runtime: Handle,
    ) -> Self {
        Self { name, prior, prompter, feed, runtime, score: Arc::default() }
    }

    pub(super) fn score(&self) -> MutexGuard<'_, Score> {
        self.score.lock().expect("no holder panics")
    }

    /// Runs `work` until it ends or the request is cancelled, which closes its connection.
    pub(super) fn spawn(
        &self,
        request: &DraftRequest,
        work: impl Future<Output = ()> + Send + 'static,
    ) {
        let task = self.runtime.spawn(work).abort_handle();
        request.on_cancel(move || task.abort());
    }

    /// A failure costs the run nothing, and is counted.
    pub(super) async fn ask(
        &self,
        request: &DraftRequest,
        messages: &[Message],
        mode: Mode,
    ) -> Option<Answer> {
        let body = self.prompter.request(messages, mode);
        let estimate = body.tokens(None);
        self.feed.tokens.fetch_add(estimate, Relaxed);
        request.report(DrafterReport::Asked);
        let outcome = self.prompter.client.send(&body, false, |_| {}).await;
        let actual = outcome.as_ref().map_or(0, |answer| body.tokens(Some(answer)));
        self.feed.tokens.fetch_add(actual.wrapping_sub(estimate), Relaxed);
        outcome.inspect_err(|error| self.complain(request, &error.to_string())).ok()
    }

    /// Every failure is logged, and only the first is told to the user.
    pub(super) fn complain(&self, request: &DraftRequest, cause: &str) {
        request.report(DrafterReport::Failed(cause.into()));
        if !std::mem::replace(&mut self.score().has_complained, true) {
            tracing::info!("{} gave no guess: {cause}", self.name);
        }
    }

    /// Each turn of the chain gets the model's hit rate in this run as its chance.
    pub(super) fn offer(&self, request: &DraftRequest, chain: Vec<Vec<Call>>) {
        let mut score = self.score();
        score.guess = chain.iter().flatten().next().cloned();
        let (hits, tries) = (f64::from(score.hits), f64::from(score.tries));
        let chance = (hits + self.prior * WEIGHT_OF_PRIOR) / (tries + WEIGHT_OF_PRIOR);
        let mut turns =
            Vec::from_iter(chain.into_iter().map(|calls| DraftTurn::new(calls, chance)));
        // Nothing is known of the actor's prose, so a lookahead on a turn is an even bet.
        turns.iter_mut().for_each(|turn| turn.silence = 0.5);
        request.offer(vec![Draft::new(turns)]);
    }

    /// Holds the latest guess against the turn that came.
    pub(super) fn judge(&self, turn: &Turn) {
        let mut score = self.score();
        let Some(guess) = score.guess.take().filter(|_| turn.speaker == Speaker::Actor) else {
            return;
        };
        let is_right = turn.calls().any(|call| *call == guess);
        tracing::info!("{} was {}", self.name, if is_right { "right" } else { "wrong" });
        (score.tries, score.hits) = (score.tries + 1, score.hits + u32::from(is_right));
        score
            .misses
            .extend(turn.calls().next().filter(|_| !is_right).map(|call| (guess, call.clone())));
    }
}

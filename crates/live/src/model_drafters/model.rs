//! Does the work that the model drafters share: it asks a model, counts the cost and keeps score.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use runahead_engine::{Draft, DraftTurn};
use runahead_models::{Answer, Message, Mode};
use runahead_runtime::{DraftRequest, DrafterReport, lock};
use runahead_trajectory::{Call, Speaker, Turn};
use tokio::runtime::Handle;

use super::feed::ActorFeed;
use crate::prompter::Prompter;

/// The prior chance counts as this many judged guesses.
const WEIGHT_OF_PRIOR: f64 = 4.0;

/// Says which kind of drafter a model serves as.
#[derive(Clone, Copy)]
pub(crate) struct Role {
    /// The live log calls the drafter by this name.
    pub(super) name: &'static str,
    /// The drafter's guesses get this chance before any has been judged.
    pub(super) prior: f64,
}

#[derive(Clone)]
pub(crate) struct DraftingModel {
    role: Role,
    prompter: Prompter,
    pub(super) feed: ActorFeed,
    runtime: Handle,
    pub(super) score: Arc<Mutex<Score>>,
}

#[derive(Default)]
pub(super) struct Score {
    /// The first call of the model's guess for this turn.
    guess: Option<Call>,
    hits: u32,
    tries: u32,
    /// Each pair is a wrong guess and the call that came instead.
    pub(super) misses: Vec<(Call, Call)>,
    has_complained: bool,
}

impl DraftingModel {
    pub(crate) fn new(role: Role, prompter: Prompter, feed: ActorFeed, runtime: Handle) -> Self {
        Self { role, prompter, feed, runtime, score: Arc::default() }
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

    /// Sends one request. A failure is counted, and does not affect the run.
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
        if !std::mem::replace(&mut lock(&self.score).has_complained, true) {
            tracing::info!("{} gave no guess: {cause}", self.role.name);
        }
    }

    /// Each turn of the chain gets the model's hit rate in this run as its chance.
    pub(super) fn offer(&self, request: &DraftRequest, chain: Vec<Vec<Call>>) {
        let mut score = lock(&self.score);
        score.guess = chain.iter().flatten().next().cloned();
        let (hits, tries) = (f64::from(score.hits), f64::from(score.tries));
        let chance = (hits + self.role.prior * WEIGHT_OF_PRIOR) / (tries + WEIGHT_OF_PRIOR);
        let mut turns =
            Vec::from_iter(chain.into_iter().map(|calls| DraftTurn::new(calls, chance)));
        // Nothing is known of the actor's prose, so a lookahead on a turn is an even bet.
        turns.iter_mut().for_each(|turn| turn.silence = 0.5);
        request.offer(vec![Draft::new(turns)]);
    }

    /// Compares the latest guess with the turn that came, and updates the score.
    pub(super) fn judge(&self, turn: &Turn) {
        let mut score = lock(&self.score);
        let Some(guess) = score.guess.take().filter(|_| turn.speaker == Speaker::Actor) else {
            return;
        };
        let is_right = turn.calls().any(|call| *call == guess);
        tracing::info!("{} was {}", self.role.name, if is_right { "right" } else { "wrong" });
        (score.tries, score.hits) = (score.tries + 1, score.hits + u32::from(is_right));
        let actual = turn.calls().next().filter(|_| !is_right);
        score.misses.extend(actual.map(|call| (guess, call.clone())));
    }
}

//! Drafters that are models. They are slow, so their guesses join the default drafter's as they come.

mod probe;
mod small;

use std::sync::{Arc, Mutex, MutexGuard};

use runahead_analysis::Tokens;
use runahead_engine::{Draft, DraftTurn, DrafterReport, Input, Mailbox, RequestId};
use runahead_models::{Answer, Message, Request};
use runahead_trajectory::{Call, Turn};
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::prompter::{Prompter, tokens};
use crate::runtime::Task;
pub(crate) use small::SmallModel;

pub(crate) struct Advisers {
    small: Option<(SmallModel, Adviser)>,
    probe: Option<(Prompter, Adviser)>,
    tasks: Vec<Task>,
    runtime: Handle,
}

/// Passes on what the actor has written so far.
pub(crate) struct Listener(watch::Sender<String>);

impl Listener {
    pub(crate) fn hear(&self, text: &str) {
        self.0.send_modify(|so_far| so_far.push_str(text));
    }
}

impl Advisers {
    /// `probe` is the actor's own model, if it is to probe itself.
    pub(crate) fn new(
        small: Option<SmallModel>,
        probe: Option<Prompter>,
        runtime: Handle,
        mailbox: &Mailbox,
    ) -> Self {
        let adviser =
            |name, prior| Adviser { name, prior, mailbox: mailbox.clone(), record: Arc::default() };
        Self {
            small: small.map(|it| (it, adviser("the drafter model", 0.3))),
            probe: probe.map(|it| (it, adviser("the probe", 0.8))),
            tasks: Vec::new(),
            runtime,
        }
    }

    /// Starts guessing the answer to the committed path's request.
    pub(crate) fn consult(&mut self, id: RequestId, messages: Vec<Message>) -> Listener {
        let (listener, written) = watch::channel(String::new());
        self.tasks.clear();
        if let Some((model, adviser)) = &mut self.small {
            let work = model.guess(id, &messages, adviser.clone());
            self.tasks.push(Task::spawn(&self.runtime, work));
        }
        if let Some((prompter, adviser)) = self.probe.clone() {
            let work = probe::guess(id, messages, written, prompter, adviser);
            self.tasks.push(Task::spawn(&self.runtime, work));
        }
        Listener(listener)
    }

    /// The actor has made these calls.
    pub(crate) fn learn(&mut self, calls: &[Call], spent: &mut Tokens) {
        self.stop(spent);
        for adviser in self.all() {
            let mut record = adviser.record();
            let Some(guess) = record.guess.take() else { continue };
            let is_right = calls.contains(&guess);
            tracing::info!("{} was {}", adviser.name, if is_right { "right" } else { "wrong" });
            (record.tries, record.hits) =
                (record.tries + 1.0, record.hits + f64::from(u8::from(is_right)));
            record.misses.extend(calls.first().filter(|_| !is_right).map(|it| (guess, it.clone())));
        }
    }

    pub(crate) fn commit(&mut self, turn: &Arc<Turn>) {
        self.small.iter_mut().for_each(|(model, _)| model.memories.commit(turn));
    }

    pub(crate) fn stop(&mut self, spent: &mut Tokens) {
        self.tasks.clear();
        spent.drafters += self.all().map(|it| std::mem::take(&mut it.record().tokens)).sum::<u64>();
    }

    fn all(&self) -> impl Iterator<Item = &Adviser> {
        self.small.iter().map(|it| &it.1).chain(self.probe.iter().map(|it| &it.1))
    }
}

/// A model drafter's line to the engine, and how well it has done.
#[derive(Clone)]
struct Adviser {
    name: &'static str,
    /// The chance that its guesses get before any has been judged.
    prior: f64,
    mailbox: Mailbox,
    record: Arc<Mutex<Record>>,
}

#[derive(Default)]
struct Record {
    tokens: u64,
    /// The first call of its guess for this turn.
    guess: Option<Call>,
    hits: f64,
    tries: f64,
    /// What it guessed, and what came.
    misses: Vec<(Call, Call)>,
    has_complained: bool,
}

impl Adviser {
    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().expect("no holder panics")
    }

    /// A failure costs the run nothing, and is counted. Only the first is told.
    async fn ask(&self, prompter: &Prompter, request: Request) -> Option<Answer> {
        let estimate = tokens(&request, None);
        self.record().tokens += estimate;
        self.mailbox.send(Input::DrafterReported(DrafterReport::Asked));
        let outcome = prompter.client.send(&request, false, |_| {}).await;
        let actual = outcome.as_ref().map_or(0, |answer| tokens(&request, Some(answer)));
        let mut record = self.record();
        record.tokens = (record.tokens + actual).saturating_sub(estimate);
        drop(record);
        outcome.inspect_err(|error| self.complain(&error.to_string())).ok()
    }

    fn complain(&self, cause: &str) {
        self.mailbox.send(Input::DrafterReported(DrafterReport::Failed(cause.into())));
        if !std::mem::replace(&mut self.record().has_complained, true) {
            tracing::info!("{} gave no guess: {cause}", self.name);
        }
    }

    /// Each turn of the chain gets the adviser's hit rate in this run as its chance.
    fn offer(&self, id: RequestId, chain: Vec<Vec<Call>>) {
        const WEIGHT_OF_PRIOR: f64 = 4.0;
        let mut record = self.record();
        record.guess = chain.first().and_then(|calls| calls.first().cloned());
        let chance =
            (record.hits + self.prior * WEIGHT_OF_PRIOR) / (record.tries + WEIGHT_OF_PRIOR);
        // Nothing is known of the actor's prose, so a lookahead on it is an even bet.
        let turn = |calls| {
            let mut turn = DraftTurn::new(calls, chance);
            turn.silence = 0.5;
            turn
        };
        self.mailbox
            .send(Input::Hinted(id, vec![Draft::new(chain.into_iter().map(turn).collect())]));
    }
}

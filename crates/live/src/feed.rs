//! Shares the actor's current request with the probe, and the drafters' costs with the actor.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use runahead_models::Message;
use runahead_runtime::lock;
use tokio::sync::watch;

use crate::prompter::Prompter;

/// The actor's request about the committed history.
#[derive(Clone)]
pub(crate) struct OwnRequest {
    pub(crate) prompter: Prompter,
    pub(crate) history: Arc<[Message]>,
    /// This holds the text of the answer so far.
    pub(crate) written: watch::Receiver<String>,
}

#[derive(Clone)]
pub(crate) struct ActorFeed {
    latest: Arc<Mutex<Option<OwnRequest>>>,
    tokens: Arc<AtomicU64>,
}

impl ActorFeed {
    /// A resumed run's drafters have spent some tokens already.
    pub(crate) fn new(tokens: u64) -> Self {
        Self { latest: Arc::default(), tokens: Arc::new(tokens.into()) }
    }

    /// Returns the sender for the text of the request's answer.
    pub(crate) fn publish(
        &self,
        prompter: Prompter,
        messages: Vec<Message>,
    ) -> watch::Sender<String> {
        let (sender, written) = watch::channel(String::new());
        *lock(&self.latest) = Some(OwnRequest { prompter, history: messages.into(), written });
        sender
    }

    pub(crate) fn latest(&self) -> OwnRequest {
        lock(&self.latest).clone().expect("the actor has been asked")
    }

    pub(crate) fn add_tokens(&self, tokens: u64) {
        self.tokens.fetch_add(tokens, Relaxed);
    }

    /// Returns the tokens that drafters have spent in the whole run.
    pub(crate) fn tokens(&self) -> u64 {
        self.tokens.load(Relaxed)
    }
}

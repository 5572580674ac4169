//! Inputs on their way to the engine, in the order of their times.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use crate::parts::Mail;
use crate::{Failure, Input, Mailbox};

pub struct Inbox {
    mailbox: Mailbox,
    arrivals: Receiver<Mail>,
    /// By due time, then by order of posting.
    queue: BTreeMap<(Duration, u64), Input>,
    posted: u64,
}

impl Default for Inbox {
    fn default() -> Self {
        let (sender, arrivals) = mpsc::channel();
        Self { mailbox: Mailbox(sender), arrivals, queue: BTreeMap::new(), posted: 0 }
    }
}

impl Inbox {
    pub fn mailbox(&self) -> Mailbox {
        self.mailbox.clone()
    }

    /// The next piece of mail, for whoever uses an environment without a session.
    pub fn wait(&self) -> Result<Input, Failure> {
        Ok(self.arrivals.recv().expect("it holds a sender itself")?.0)
    }

    /// The next piece of mail and its delay, if one comes within `wait`.
    pub(super) fn collect(&self, wait: Duration) -> Result<Option<(Input, Duration)>, Failure> {
        match wait.is_zero() {
            true => self.arrivals.try_recv().ok(),
            false => self.arrivals.recv_timeout(wait).ok(),
        }
        .transpose()
    }

    pub(super) fn post(&mut self, due: Duration, input: Input) {
        self.posted += 1;
        self.queue.insert((due, self.posted), input);
    }

    pub(super) fn next_due(&self) -> Option<Duration> {
        self.queue.first_key_value().map(|(&(due, _), _)| due)
    }

    pub(super) fn take_due(&mut self, now: Duration) -> Option<Input> {
        self.queue.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    }
}

//! Runs a drafter on its own thread, so that a slow or failing one never delays the actor.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use runahead_trajectory::{Call, Turn};

use crate::{Drafter, DrafterReport, Input, Mailbox, Ticket};

enum Job {
    Commit(Arc<Turn>),
    Draft(Ticket, Vec<Arc<Turn>>),
    Guess(Ticket, Vec<Arc<Turn>>, Vec<Call>),
}

pub(super) struct Desk {
    jobs: Sender<Job>,
    /// For each unanswered question, in order: the time that it has had for free.
    debts: VecDeque<Duration>,
    /// Commits that the drafter has yet to hear of.
    backlog: Arc<AtomicUsize>,
}

impl Desk {
    pub(super) fn open(drafter: Box<dyn Drafter>, mailbox: Mailbox) -> Self {
        let (jobs, queue) = mpsc::channel();
        let backlog = Arc::<AtomicUsize>::default();
        let unheard = backlog.clone();
        thread::spawn(move || {
            let mut drafter = Guarded { drafter: Some(drafter), mailbox: mailbox.clone() };
            for job in queue {
                // A drafter that has fallen two turns behind skips to the present.
                let is_wanted = unheard.load(Ordering::Relaxed) < 2;
                match job {
                    Job::Commit(turn) => {
                        unheard.fetch_sub(1, Ordering::Relaxed);
                        drafter.commit(&turn);
                    }
                    Job::Draft(ticket, ahead) => {
                        let drafts = drafter
                            .attempt(|it| if is_wanted { it.draft(&ahead) } else { Vec::new() });
                        mailbox.send(Input::Drafted(ticket, drafts));
                    }
                    Job::Guess(ticket, ahead, calls) => {
                        let guess =
                            drafter.attempt(|it| is_wanted.then(|| it.guess(&ahead, &calls))?);
                        mailbox.send(Input::Guessed(ticket, guess));
                    }
                }
            }
        });
        Self { jobs, debts: VecDeque::new(), backlog }
    }

    pub(super) fn commit(&self, turn: Arc<Turn>) {
        self.backlog.fetch_add(1, Ordering::Relaxed);
        self.hand_in(Job::Commit(turn));
    }

    pub(super) fn draft(&mut self, ticket: Ticket, ahead: Vec<Arc<Turn>>) {
        self.debts.push_back(Duration::ZERO);
        self.hand_in(Job::Draft(ticket, ahead));
    }

    pub(super) fn guess(&mut self, ticket: Ticket, ahead: Vec<Arc<Turn>>, calls: Vec<Call>) {
        self.debts.push_back(Duration::ZERO);
        self.hand_in(Job::Guess(ticket, ahead, calls));
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.debts.is_empty()
    }

    pub(super) fn owe(&mut self, free: Duration) {
        self.debts.iter_mut().for_each(|debt| *debt += free);
    }

    pub(super) fn settle(&mut self) -> Duration {
        self.debts.pop_front().unwrap_or_default()
    }

    fn hand_in(&self, job: Job) {
        self.jobs.send(job).expect("the drafter's thread outlives its desk");
    }
}

/// A drafter whose panics are caught, and whose reports are passed on.
struct Guarded {
    /// After a panic its state is unknown, so it is not asked again.
    drafter: Option<Box<dyn Drafter>>,
    mailbox: Mailbox,
}

impl Guarded {
    fn commit(&mut self, turn: &Arc<Turn>) {
        if self.drafter.is_some() {
            self.attempt(|it| it.commit(turn));
        }
    }

    /// Every job from a panic on is reported as a failed request.
    fn attempt<T: Default>(&mut self, job: impl FnOnce(&mut dyn Drafter) -> T) -> T {
        let outcome = self.drafter.as_mut().and_then(|drafter| {
            catch_unwind(AssertUnwindSafe(|| (job(drafter.as_mut()), drafter.take_reports()))).ok()
        });
        let (value, reports) = outcome.unwrap_or_else(|| {
            self.drafter = None;
            let failure = DrafterReport::Failed("the drafter has panicked".into());
            (T::default(), vec![DrafterReport::Asked, failure])
        });
        reports.into_iter().for_each(|report| self.mailbox.send(Input::DrafterReported(report)));
        value
    }
}

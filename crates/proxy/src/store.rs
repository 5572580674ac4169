//! Adds up what the proxy has saved and spent, and writes its run folder.

use std::collections::HashMap;
use std::fmt;

use runahead_engine::{Settings, Timed};
use runahead_runlog::{LiveEnd, Names, Record, RunFolder, Tokens};
use runahead_runtime::Failure;
use runahead_trajectory::Trajectory;

/// What lookahead has saved and cost. Requests that are only forwarded are not counted.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub requests: u64,
    pub served_early: u64,
    pub sent_early: u64,
    pub seconds_saved: f64,
    /// The tokens of an early request count as wasted until its answer is served.
    pub tokens: Tokens,
}

impl std::ops::Add for Totals {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self.requests += other.requests;
        self.served_early += other.served_early;
        self.sent_early += other.sent_early;
        self.seconds_saved += other.seconds_saved;
        self.tokens += other.tokens;
        self
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { requests, served_early, sent_early, seconds_saved, tokens } = self;
        let (all, wasted) = (tokens.total(), tokens.lookahead_wasted);
        write!(f, "{seconds_saved:.1} s saved: ")?;
        write!(f, "{served_early} of {requests} requests served early, ")?;
        write!(f, "{sent_early} sent early; {all} tokens spent, {wasted} of them on unused answers")
    }
}

/// The totals of all conversations, and the folder in which finished ones are stored.
#[derive(Default)]
pub(crate) struct RunStore {
    /// The totals of each open conversation, by its number.
    open: HashMap<u64, Totals>,
    closed: Totals,
    folder: Option<RunFolder>,
    names: Names,
    /// The first failure to write, which is reported when the proxy exits.
    write_error: Option<Failure>,
}

impl RunStore {
    pub(crate) fn new(folder: Option<RunFolder>) -> Self {
        Self { folder, ..Self::default() }
    }

    pub(crate) fn totals(&self) -> Totals {
        self.open.values().fold(self.closed, |sum, &totals| sum + totals)
    }

    pub(crate) fn update(&mut self, conversation: u64, totals: Totals) {
        self.open.insert(conversation, totals);
    }

    pub(crate) fn close(&mut self, conversation: u64, totals: Totals) {
        self.open.remove(&conversation);
        self.closed = self.closed + totals;
    }

    pub(crate) fn store(
        &mut self,
        run: &Trajectory,
        events: Vec<Timed>,
        end: LiveEnd,
        settings: &Settings,
    ) {
        let Some(folder) = &mut self.folder else { return };
        let id = self.names.next(run);
        let logged = folder.append(&id, events.into_iter().map(Record::Engine));
        let stored = logged.and_then(|()| folder.end_run(&id, run, end, settings));
        self.write_error = self.write_error.take().or(stored.err());
    }

    pub(crate) fn finish(&mut self) -> Result<(), Failure> {
        self.folder.take().map(RunFolder::finish).transpose()?;
        self.write_error.take().map_or(Ok(()), Err)
    }
}

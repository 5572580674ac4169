//! Counts what became of the guesses, to show that a clean run was also a hard one.

use std::collections::BTreeMap;
use std::fmt;

use runahead_sandbox::{Miss, Reason};

#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) accepts: u64,
    /// Accepts that wrote files or crossed another step's write.
    hard_accepts: u64,
    /// Accepts of a part of a line.
    pub(crate) parts: u64,
    /// Accepts of a whole line that links a file, renames a directory or has a server.
    pub(crate) like_builds: u64,
    wrote: u64,
    crossed: u64,
    stale: u64,
    misses: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub(crate) fn accept(&mut self, wrote: bool, crossed: bool) {
        self.accepts += 1;
        self.hard_accepts += u64::from(wrote || crossed);
        self.wrote += u64::from(wrote);
        self.crossed += u64::from(crossed);
    }

    pub(crate) fn miss(&mut self, miss: &Miss) {
        use Reason::{ChangedDuringRun, Stale, StampOrder, StampRecorded};
        self.stale += u64::from(matches!(
            miss.reason,
            Stale(_) | ChangedDuringRun | StampOrder | StampRecorded
        ));
        // These are harmless, but none of the fuzzer's commands should cause them.
        if matches!(miss.reason, Reason::IncompleteRecord | Reason::SandboxFailure) {
            eprintln!("{miss:?}");
        }
        *self.misses.entry(miss.reason.name()).or_default() += 1;
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.accepts += other.accepts;
        self.hard_accepts += other.hard_accepts;
        self.parts += other.parts;
        self.like_builds += other.like_builds;
        self.wrote += other.wrote;
        self.crossed += other.crossed;
        self.stale += other.stale;
        for (reason, count) in other.misses {
            *self.misses.entry(reason).or_default() += count;
        }
    }

    pub(crate) fn assert_hard_enough(&self) {
        assert!(self.hard_accepts * 2 > self.accepts, "too few accepts met a write: {self}");
        assert!(self.parts > 0 && self.like_builds > 0, "some kind was never accepted: {self}");
        assert!(self.stale * 5 >= self.guesses(), "too few guesses were stale: {self}");
    }

    fn guesses(&self) -> u64 {
        self.accepts + self.misses.values().sum::<u64>()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { accepts, hard_accepts, parts, like_builds, wrote, crossed, stale, misses } =
            self;
        write!(
            to,
            "{accepts} accepts, of which {hard_accepts} wrote ({wrote}) or crossed a write \
             ({crossed}); {stale} of {} guesses stale; {parts} parts and {like_builds} like builds; \
             misses {misses:?}",
            self.guesses()
        )
    }
}

//! What each step did, in terms that are the same in every right run.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use super::step::Step;

const SECOND: i128 = 1_000_000_000;

/// The kernel's clock for files lags the real one by less than this many nanoseconds.
const TICK: i128 = 20_000_000;

/// How a part of the state, such as a file, stands after a step.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing<'a> {
    AsAtStart,
    Removed,
    Present { attributes: &'a str, content: &'a str, modified: Modified },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Modified {
    AsAtStart,
    /// The clock's reading is left open, so a new mtime is known by the step that made it.
    InStep(usize),
    /// It was set on purpose, or else it is not later than the steps before, as it should be.
    At(i128),
}

/// One step of one run.
pub(super) struct Effects<'a> {
    pub(super) step: &'a Step,
    number: usize,
    standings: BTreeMap<&'a str, Standing<'a>>,
    /// The parts that stand otherwise than before the step.
    pub(super) changed: BTreeSet<&'a str>,
    /// A clock reading in this span counts as one that the step took itself.
    pub(super) fresh_clock: Range<SystemTime>,
}

impl<'a> Effects<'a> {
    pub(super) fn of(run: &'a [Step], number: usize, fresh_clock: Range<SystemTime>) -> Self {
        Self::new(&Ages::of(&run[..=number]), &run[..number], &run[number], fresh_clock)
    }

    /// Describes a `rerun` of one step of a run, from that run's state before it.
    pub(super) fn of_rerun(run: &'a [Step], number: usize, rerun: &'a Step) -> Self {
        // That state may hold what a background process wrote after the step before had ended.
        let newest = Ages::of(&run[..number]).newest;
        let mut ages = Ages { newest, ..Ages::of(&run[..=number]) };
        ages.add(&run[..number], rerun);
        Self::new(&ages, &run[..number], rerun, rerun.span.clone())
    }

    fn new(
        ages: &Ages,
        before: &'a [Step],
        step: &'a Step,
        fresh_clock: Range<SystemTime>,
    ) -> Self {
        let old = before.last().map(|last| ages.standings(last)).unwrap_or_default();
        let standings = ages.standings(step);
        let parts = old.keys().chain(standings.keys()).copied();
        let changed = parts.filter(|part| old.get(part) != standings.get(part)).collect();
        Self { step, number: before.len(), standings, changed, fresh_clock }
    }

    pub(super) fn standing(&self, part: &str) -> Standing<'a> {
        self.standings.get(part).copied().unwrap_or(Standing::AsAtStart)
    }

    /// A file that holds the part's content.
    pub(super) fn copy(&self, part: &str) -> Option<&'a Path> {
        self.step.state.items.get(part)?.as_ref()?.copy.as_deref()
    }

    /// The part's mtime, if this step made it.
    pub(super) fn own_stamp(&self, part: &str) -> Option<i128> {
        let Standing::Present { modified, .. } = self.standing(part) else { return None };
        let stamp = self.step.state.items.get(part)?.as_ref()?.modified;
        stamp.filter(|_| modified == Modified::InStep(self.number))
    }
}

/// Remembers which step made each mtime, since a later step can carry it to another file.
#[derive(Default)]
struct Ages {
    known: FxHashMap<i128, Modified>,
    newest: i128,
}

impl Ages {
    fn of(steps: &[Step]) -> Self {
        let mut ages = Self::default();
        steps.iter().enumerate().for_each(|(number, step)| ages.add(&steps[..number], step));
        ages
    }

    fn add(&mut self, before: &[Step], step: &Step) {
        let nanoseconds = |time: SystemTime| {
            time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128
        };
        let after_others = match before.last() {
            // A background process may write at any time.
            Some(last) if last.state.is_in_flux => 0,
            _ if step.follows_pause => (self.newest / SECOND + 1) * SECOND,
            _ => self.newest + 1,
        };
        let own =
            after_others.max(nanoseconds(step.span.start) - TICK)..=nanoseconds(step.span.end);
        for stamp in step.state.items.values().filter_map(|item| item.as_ref()?.modified) {
            let age = match own.contains(&stamp) {
                true => Modified::InStep(before.len()),
                false => Modified::At(stamp),
            };
            if let Modified::InStep(_) = *self.known.entry(stamp).or_insert(age) {
                self.newest = self.newest.max(stamp);
            }
        }
    }

    fn standings<'a>(&self, step: &'a Step) -> BTreeMap<&'a str, Standing<'a>> {
        let standings = step.state.items.iter().map(|(part, item)| {
            let standing = item.as_ref().map_or(Standing::Removed, |item| Standing::Present {
                attributes: &item.attributes,
                content: &item.content,
                modified: item.modified.map_or(Modified::AsAtStart, |stamp| self.known[&stamp]),
            });
            (&part[..], standing)
        });
        standings.collect()
    }
}

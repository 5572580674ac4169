//! Estimates how much of the builds' time the default drafter would hide, if it learned from the
//! runs in the order in which they began.

use std::collections::BTreeMap;
use std::sync::Arc;

use runahead_drafters::{Recipe, Source};
use runahead_engine::{DraftTurn, QUICK_CALL_SECONDS, Settings};
use runahead_runtime::{DraftRequest, Drafter, Interrupt};
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};
use rustc_hash::FxHashMap;

use crate::assumptions::Assumptions;
use crate::timing::{TimedCall, Timing};

/// Only the latest runs are kept, up to about this many bytes.
const MOST_BYTES: usize = 24 << 20;
const BYTES_PER_TURN: usize = 1024;

/// A kept text or result is cut to this many bytes.
const TEXT_BYTES: usize = 256;

/// The drafter is trained this many times, each time on this many of the latest earlier turns.
const TRAININGS: usize = 4;
const TRAINING_TURNS: usize = 800;

struct Run {
    trajectory: Trajectory,
    calls: Vec<Vec<TimedCall>>,
    bytes: usize,
}

/// Runs are ordered by the second at which they began, and then by task, trial and size.
type Order = (i64, String, Option<u32>, usize);

/// Holds the latest runs that have a build. Which ones those are does not depend on the order in
/// which they are added.
#[derive(Default)]
pub(crate) struct BuildRuns {
    runs: BTreeMap<Order, Run>,
    bytes: usize,
    latest_dropped: Option<Order>,
}

impl BuildRuns {
    pub(crate) fn add(&mut self, run: &Trajectory, calls: Vec<Vec<TimedCall>>) {
        if !calls.iter().flatten().any(TimedCall::is_build) {
            return;
        }
        let arguments =
            run.turns.iter().flat_map(Turn::calls).map(|call| call.arguments_text().len());
        let bytes = run.turns.len() * BYTES_PER_TURN + 2 * arguments.sum::<usize>();
        let order = (run.began_at.unwrap_or(0.0) as i64, run.task.clone(), run.trial, bytes);
        if self.latest_dropped.as_ref().is_some_and(|dropped| order <= *dropped) {
            return;
        }
        let replaced = self.runs.insert(order, Run { trajectory: shortened(run), calls, bytes });
        self.bytes += bytes - replaced.map_or(0, |run| run.bytes);
        while self.bytes > MOST_BYTES && self.runs.len() > 1 {
            let (order, run) = self.runs.pop_first().expect("there is a run");
            self.bytes -= run.bytes;
            self.latest_dropped = Some(order);
        }
    }

    /// Returns the share of the builds' hideable time that would be hidden.
    pub(crate) fn share_hidden(&self, assumptions: Assumptions) -> f64 {
        let runs = Vec::from_iter(self.runs.values());
        let block_length = runs.len().div_ceil(TRAININGS).max(1);
        let hidden: f64 = std::thread::scope(|scope| {
            let blocks = runs.chunks(block_length).enumerate().map(|(index, block)| {
                let earlier = &runs[..index * block_length];
                scope.spawn(move || hidden_in_block(earlier, block, assumptions))
            });
            Vec::from_iter(blocks)
                .into_iter()
                .map(|block| block.join().expect("no drafter panics"))
                .sum()
        });
        let builds =
            runs.iter().flat_map(|run| &run.calls).flatten().filter(|call| call.is_build());
        let hideable: f64 = builds.map(|call| call.hideable_seconds).sum();
        if hideable > 0.0 { hidden / hideable } else { 0.0 }
    }
}

fn shortened(run: &Trajectory) -> Trajectory {
    let mut run = run.clone();
    let start = |text: &str| text[..text.floor_char_boundary(TEXT_BYTES)].to_owned();
    for turn in &mut run.turns {
        turn.text = start(&turn.text);
        for result in turn.actions.iter_mut().flat_map(|action| &mut action.result) {
            result.content = start(&result.content).into();
        }
    }
    run
}

fn hidden_in_block(earlier: &[&Run], block: &[&Run], assumptions: Assumptions) -> f64 {
    let mut turns = 0;
    let latest = earlier.iter().rev().map(|run| &run.trajectory).take_while(|run| {
        let has_room = turns < TRAINING_TURNS;
        turns += run.turns.len();
        has_room
    });
    let trained = Recipe::learned(&Source::DEFAULT).train_by_task(latest, &Interrupt::default());
    let trained = trained.expect("only an outside drafter can fail to train");
    let drafter = |run: &Run| trained.drafter(&run.trajectory).expect("the recipe has a drafter");
    block.iter().map(|run| hidden_in_run(run, &mut *drafter(run), assumptions)).sum()
}

/// Follows a run. A guess runs for as long as it keeps its slot, and an edit makes it stale.
fn hidden_in_run(run: &Run, drafter: &mut dyn Drafter, assumptions: Assumptions) -> f64 {
    let (timing, mut hidden) = (Timing::new(&run.trajectory, assumptions), 0.0);
    let mut guesses = FxHashMap::<Call, Guess>::default();
    let turns = run.trajectory.turns.iter().zip(&run.calls).zip(precedes_build(&run.calls));
    for ((turn, calls), precedes_build) in turns {
        if turn.speaker == Speaker::Actor && precedes_build {
            give_slots(&mut guesses, drafter);
        }
        run_for(&mut guesses, timing.seconds(turn));
        for (action, call) in turn.actions.iter().zip(calls) {
            let head_start = guesses.remove(&action.call).filter(|_| call.is_build());
            hidden += head_start.map_or(0.0, |guess| guess.seconds_run.min(call.hideable_seconds));
            run_for(&mut guesses, call.seconds);
            if call.activity.edits {
                guesses.clear();
            }
        }
        drafter.commit(&Arc::new(turn.clone()));
    }
    hidden
}

/// Says for each turn whether a build comes before the next edit. Guesses in any other turn cannot
/// hide a build, so the drafter need not be asked.
fn precedes_build(calls: &[Vec<TimedCall>]) -> Vec<bool> {
    let mut answers = Vec::from_iter(calls.iter().rev().scan(false, |answer, calls| {
        let decisive = calls.iter().find(|call| call.is_build() || call.activity.edits);
        *answer = decisive.map_or(*answer, TimedCall::is_build);
        Some(*answer)
    }));
    answers.reverse();
    answers
}

struct Guess {
    seconds_run: f64,
    /// The drafter expects the call to take this long, if it says.
    seconds_needed: Option<f64>,
    has_slot: bool,
}

/// Gives the slots to the guesses that promise the most seconds. One that loses its slot before it
/// has finished is dropped.
fn give_slots(guesses: &mut FxHashMap<Call, Guess>, drafter: &mut dyn Drafter) {
    let Settings { min_tool_chance, tool_slots, .. } = Settings::speculative();
    let is_slow = |turn: &DraftTurn| turn.seconds > Some(QUICK_CALL_SECONDS);
    let promise =
        |turn: &DraftTurn| turn.chance * turn.seconds.unwrap_or(0.0).max(QUICK_CALL_SECONDS);
    let drafts = drafter.draft(&DraftRequest::default()).into_iter();
    let next = drafts.filter_map(|draft| draft.turns.into_iter().next());
    let mut next =
        Vec::from_iter(next.filter(|turn| turn.chance >= min_tool_chance || is_slow(turn)));
    next.sort_by(|one, other| promise(other).total_cmp(&promise(one)));
    guesses.values_mut().for_each(|guess| guess.has_slot = false);
    let calls = next.iter().flat_map(|turn| turn.calls.iter().map(|call| (call, turn.seconds)));
    for (call, seconds_needed) in calls.take(tool_slots) {
        let new = Guess { seconds_run: 0.0, seconds_needed, has_slot: true };
        guesses.entry(call.clone()).or_insert(new).has_slot = true;
    }
    guesses.retain(|_, guess| {
        guess.has_slot || guess.seconds_needed.is_some_and(|needed| guess.seconds_run >= needed)
    });
}

fn run_for(guesses: &mut FxHashMap<Call, Guess>, seconds: f64) {
    guesses
        .values_mut()
        .filter(|guess| guess.has_slot)
        .for_each(|guess| guess.seconds_run += seconds);
}

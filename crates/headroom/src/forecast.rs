//! What the default drafter would get, from its guesses on a sample and the sample's times.
//!
//! It is a calculation, far quicker than a replay: the drafter is asked once a turn, about the true
//! history. docs/headroom.md sets it beside measured figures.

use std::collections::BTreeSet;
use std::sync::Arc;

use runahead_analysis::Leg;
use runahead_drafters::{Recipe, Source, TrainingRun};
use runahead_engine::{DraftTurn, Drafter, LookaheadRule, Settings};
use runahead_trajectory::{Speaker, Trajectory, Turn};
use serde::Serialize;

use crate::calls::{Guessed, kind};
use crate::survey::Saved;
use crate::timing::{Timing, is_timed};
use crate::{Assumptions, Savings};

const SAMPLE_TURNS: usize = 800;
const SAMPLE_BYTES: usize = 16 << 20;
/// So that no one run makes up the sample.
const RUN_TURNS: usize = 100;
const FOLDS: usize = 2;

#[derive(Debug, Serialize)]
pub struct Forecast {
    pub trajectories: usize,
    pub tasks: usize,
    pub turns: u64,
    pub first_guess_right: f64,
    #[serde(flatten)]
    pub savings: Savings,
    pub speculations_per_turn: f64,
    pub requests_per_turn: f64,
    pub requests_per_turn_without_prose: f64,
    #[serde(skip)]
    pub(crate) guessed_kinds: Guessed,
}

#[derive(Default)]
pub(crate) struct Sample {
    runs: Vec<Trajectory>,
    turns: usize,
    bytes: usize,
}

impl Sample {
    pub(crate) fn is_full(&self) -> bool {
        self.turns >= SAMPLE_TURNS || self.bytes >= SAMPLE_BYTES
    }

    pub(crate) fn add(&mut self, runs: Vec<Trajectory>) {
        for mut run in runs {
            if self.is_full() {
                break;
            }
            run.turns.truncate(RUN_TURNS);
            let results = run.turns.iter().flat_map(|turn| &turn.actions).flat_map(|it| &it.result);
            self.bytes += results.map(|result| result.content.len()).sum::<usize>();
            self.turns += run.actor_turns().count();
            self.runs.push(run);
        }
    }

    /// Each run is guessed by a drafter that learned from the other fold's tasks.
    pub(crate) fn forecast(&self, assumptions: Assumptions) -> Forecast {
        let tasks = Vec::from_iter(BTreeSet::from_iter(self.runs.iter().map(|run| &run.task)));
        let guess_fold = |fold| {
            let is_asked =
                |run: &&Trajectory| tasks.partition_point(|it| **it < run.task) % FOLDS == fold;
            let (asked, taught): (Vec<_>, Vec<_>) = self.runs.iter().partition(is_asked);
            let taught =
                taught.into_iter().map(|it| TrainingRun { trajectory: it, group: it.task.clone() });
            let trained = Recipe::Learned(Source::DEFAULT.into()).train(&Vec::from_iter(taught));
            let trained = trained.expect("only an outside drafter can fail to train");
            let drafter =
                |run| trained.drafter(run, None).expect("a learned drafter always guesses");
            Vec::from_iter(asked.into_iter().map(|run| (run, guesses(run, &mut *drafter(run)))))
        };
        let mut sums = Sums::default();
        std::thread::scope(|scope| {
            let folds: [_; FOLDS] =
                std::array::from_fn(|fold| scope.spawn(move || guess_fold(fold)));
            for (run, guesses) in
                folds.into_iter().flat_map(|it| it.join().expect("no drafter panics"))
            {
                sums.add(run, &guesses, assumptions);
            }
        });
        let knows_tools = assumptions.tool_seconds.is_some() || self.runs.iter().any(is_timed);
        let per_turn = |count: f64| count / sums.turns.max(1) as f64;
        Forecast {
            trajectories: self.runs.len(),
            tasks: tasks.len(),
            turns: sums.turns,
            first_guess_right: sums.first_guesses as f64 / sums.turns_with_calls.max(1) as f64,
            savings: sums.saved.as_speedups(knows_tools),
            speculations_per_turn: per_turn(sums.speculations as f64),
            requests_per_turn: 1.0 + per_turn(sums.wasted_requests[0]),
            requests_per_turn_without_prose: 1.0 + per_turn(sums.wasted_requests[1]),
            guessed_kinds: sums.guessed,
        }
    }
}

/// For each turn, the guesses that a replay would start at once.
fn guesses(run: &Trajectory, drafter: &mut dyn Drafter) -> Vec<Vec<DraftTurn>> {
    let Settings { min_tool_chance, tool_slots, .. } = Settings::speculative();
    let guess = |turn: &Turn| {
        let drafts = if turn.speaker == Speaker::Actor { drafter.draft(&[]) } else { Vec::new() };
        drafter.commit(&Arc::new(turn.clone()));
        let next = drafts.into_iter().filter_map(|draft| draft.turns.into_iter().next());
        next.filter(|it| it.chance >= min_tool_chance).take(tool_slots).collect()
    };
    run.turns.iter().map(guess).collect()
}

#[derive(Default)]
struct Sums {
    turns: u64,
    turns_with_calls: u64,
    first_guesses: u64,
    speculations: usize,
    /// With prose in the context, and without.
    wasted_requests: [f64; 2],
    saved: Saved,
    guessed: Guessed,
}

impl Sums {
    fn add(&mut self, run: &Trajectory, guesses: &[Vec<DraftTurn>], assumptions: Assumptions) {
        let timing = Timing::new(run, assumptions);
        for (turn, guesses) in
            run.turns.iter().zip(guesses).filter(|it| it.0.speaker == Speaker::Actor)
        {
            self.speculate(turn, guesses, &timing);
        }
        let plans = assumptions
            .lookahead_rules()
            .map(|rule| look_ahead(run, guesses, &timing, assumptions.actor_slots, rule));
        self.wasted_requests.iter_mut().zip(&plans).for_each(|(sum, plan)| *sum += plan.1);
        self.saved.look_ahead(assumptions.actor_slots, plans.map(|(legs, _)| legs));
    }

    /// A call that is among the guesses runs while the model thinks.
    fn speculate(&mut self, turn: &Turn, guesses: &[DraftTurn], timing: &Timing) {
        self.turns += 1;
        self.turns_with_calls += u64::from(!turn.actions.is_empty());
        self.first_guesses +=
            u64::from(guesses.first().is_some_and(|it| turn.calls().eq(&it.calls)));
        self.speculations += guesses.iter().map(|it| it.calls.len()).sum::<usize>();
        self.saved.of += timing.seconds(turn);
        for action in &turn.actions {
            let seconds = timing.tool_seconds(turn, action);
            let is_guessed = guesses.iter().any(|it| it.calls.contains(&action.call));
            let counts = self.guessed.entry(kind(&action.call)).or_default();
            *counts = (counts.0 + u64::from(is_guessed), counts.1 + 1);
            self.saved.of += seconds;
            self.saved.by_speculation +=
                if is_guessed { seconds.min(timing.seconds(turn)) } else { 0.0 };
        }
    }
}

/// Follows the likeliest chain of guesses. Returns the run's legs, and the requests that were wasted.
fn look_ahead(
    run: &Trajectory,
    guesses: &[Vec<DraftTurn>],
    timing: &Timing,
    actor_slots: usize,
    rule: LookaheadRule,
) -> (Vec<Leg>, f64) {
    let (least_chance, mut wasted) = (Settings::default().min_request_chance, 0.0);
    let (mut legs, mut acted, mut reasoned) = (Vec::new(), 0_u32, 0_u32);
    for (turn, guesses) in run.turns.iter().zip(guesses) {
        // As in the engine, the run so far stands in where the drafter has no view on reasoning.
        let so_far = 1.0 - f64::from(reasoned) / f64::from(acted.max(1));
        if turn.speaker == Speaker::Actor && !turn.actions.is_empty() {
            (acted, reasoned) = (acted + 1, reasoned + u32::from(turn.reasoning.is_some()));
        }
        let chance = |it: &DraftTurn| {
            it.chance * rule.chance_of_allowing(it.silence, it.no_reasoning.unwrap_or(so_far))
        };
        let guess = guesses.first().filter(|it| chance(it) > least_chance && actor_slots > 1);
        let leg = Leg::of(turn, rule);
        let is_right = leg.is_foreseen && guess.is_some_and(|it| turn.calls().eq(&it.calls));
        if let Some(guess) = guess.filter(|_| !is_right) {
            // The chain beyond a wrong guess is taken to be as likely, link for link.
            let chain = std::iter::successors(Some(chance(guess)), |it| Some(it * chance(guess)));
            wasted +=
                chain.take(actor_slots - 1).take_while(|&it| it > least_chance).count() as f64;
        }
        legs.push(Leg { seconds: timing.seconds(turn), is_foreseen: is_right, ..leg });
    }
    (legs, wasted)
}

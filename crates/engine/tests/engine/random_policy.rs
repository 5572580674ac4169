//! A policy that plans at random, and often asks for what cannot be.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use runahead_engine::{Candidate, Plan, Policy, View};

/// Each piece of work that is stopped still reports, and each report brings a new plan. A policy that
/// went on stopping work would keep the simulated clock from advancing.
const PLANS_THAT_STOP_WORK: usize = 2000;

pub(crate) struct RandomPolicy {
    /// The chances that it keeps a piece of running work, and that it starts a new one.
    keeps: f64,
    starts: f64,
    random: Mutex<SmallRng>,
    plans: AtomicUsize,
}

impl RandomPolicy {
    pub(crate) fn new(mut random: SmallRng) -> Self {
        let (keeps, starts) = (random.random_range(0.6..=1.0), random.random_range(0.1..=1.0));
        Self { keeps, starts, random: random.into(), plans: 0.into() }
    }

    /// The list pays no heed to the slots or the budget, and may have repeated and unknown positions.
    fn choose(&self, candidates: &[Candidate]) -> Vec<usize> {
        let random = &mut *self.random.lock().unwrap();
        let mut chosen = Vec::from_iter((0..candidates.len()).filter(|&position| {
            random.random_bool(if candidates[position].is_running {
                self.keeps
            } else {
                self.starts
            })
        }));
        while random.random_bool(0.2) {
            chosen.push(random.random_range(0..candidates.len() + 3));
        }
        chosen.shuffle(random);
        if self.plans.load(Relaxed) > PLANS_THAT_STOP_WORK {
            chosen.splice(
                ..0,
                (0..candidates.len()).filter(|&position| candidates[position].is_running),
            );
        }
        chosen
    }
}

impl Policy for RandomPolicy {
    fn plan(&self, view: &View<'_>) -> Plan {
        self.plans.fetch_add(1, Relaxed);
        let mut plan = Plan::default();
        plan.lookaheads = self.choose(view.lookaheads);
        plan.speculations = self.choose(view.speculations);
        plan
    }
}

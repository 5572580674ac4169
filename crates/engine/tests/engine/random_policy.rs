//! A policy that plans at random, and often asks for what cannot be.

use std::sync::Mutex;

use rand::Rng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use runahead_engine::{Candidate, Plan, Policy, View};

pub(crate) struct RandomPolicy {
    /// The chances that it keeps a piece of running work, and that it starts a new one.
    keeps: f64,
    starts: f64,
    random: Mutex<SmallRng>,
}

impl RandomPolicy {
    pub(crate) fn new(mut random: SmallRng) -> Self {
        let (keeps, starts) = (random.random_range(0.6..=1.0), random.random_range(0.1..=1.0));
        Self { keeps, starts, random: random.into() }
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
        chosen
    }
}

impl Policy for RandomPolicy {
    fn plan(&self, view: &View<'_>) -> Plan {
        let mut plan = Plan::default();
        plan.lookaheads = self.choose(view.lookaheads);
        plan.speculations = self.choose(view.speculations);
        plan
    }
}

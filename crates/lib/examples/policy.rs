//! Replays logs with a policy that spends only on guesses that are likelier than not.
//!
//! `cargo run -p runahead-lib --example policy -- LOGS OUT`
#![allow(clippy::print_stdout)]

use runahead_lib::{Candidate, Method, Plan, Policy, Replay, View};

struct Cautious;

impl Policy for Cautious {
    fn plan(&self, view: &View<'_>) -> Plan {
        let mut plan = Plan::default();
        plan.lookaheads = likely(view.lookaheads);
        plan.speculations = likely(view.speculations);
        plan
    }
}

/// The engine applies the slots and the budget, so a plan may name more than they allow.
fn likely(candidates: &[Candidate]) -> Vec<usize> {
    (0..candidates.len()).filter(|&position| candidates[position].chance > 0.5).collect()
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, logs, out] = &Vec::from_iter(std::env::args())[..] else {
        return Err("name the logs, and a new folder for the results".into());
    };
    let method = Method::parse("actor_slots = 4")?;
    let summary = Replay::new([logs]).method(method).folds(3).policy(Cautious).run(out)?;
    println!("{} requests for {} turns", summary.counts.actor_requests, summary.counts.turns);
    Ok(())
}

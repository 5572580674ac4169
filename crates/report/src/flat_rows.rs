//! Lists a folder's runs, turns and decisions as flat JSON objects, from which data frames are made.

use runahead_runlog::{Decision, Recount, Row, RunDetails, TurnDetails};
use serde_json::{Map, Value, json};

#[derive(Default)]
pub struct FlatRows {
    turns: Vec<Value>,
    decisions: Vec<Value>,
}

impl FlatRows {
    pub fn add(&mut self, run: &RunDetails) {
        let mut turn_of_decision = vec![None; run.decisions.len()];
        for turn in &run.turns {
            turn.decisions.iter().for_each(|&index| turn_of_decision[index] = turn.number);
            self.turns.push(turn_row(run, turn));
        }
        let row = |(decision, turn): (&Decision, Option<usize>)| {
            merged([
                json!({"run": run.id, "task": run.identity.task, "turn": turn}),
                json!(decision),
            ])
        };
        self.decisions.extend(run.decisions.iter().zip(turn_of_decision).map(row));
    }

    pub fn into_json(self, Recount { summary, rows, .. }: &Recount) -> Value {
        let row = |run: &Row| {
            let (name, speedup) = (json!({"run": run.id}), json!({"speedup": run.speedup()}));
            let mut counts = run.counts.clone();
            if summary.setup.estimate {
                // Nothing ran, and the summary counts no waste either.
                counts.wasted_tool_seconds = 0.0;
            }
            merged([name, json!(run.identity), speedup, json!(run.measures), json!(counts)])
        };
        let runs = rows.iter().map(row).collect();
        let lists = [("runs", runs), ("turns", self.turns), ("decisions", self.decisions)];
        lists.into_iter().collect()
    }
}

fn turn_row(run: &RunDetails, turn: &TurnDetails) -> Value {
    let calls = turn.decisions.iter().map(|&index| &run.decisions[index].call);
    json!({
        "run": run.id,
        "task": run.identity.task,
        "speaker": if turn.number.is_some() { "actor" } else { "user" },
        "turn": turn.number,
        "calls": Vec::from_iter(calls),
        "guesses": turn.guesses,
        "rank": turn.rank,
        "undrafted": turn.is_undrafted,
        "diverged": turn.diverged,
        "serial_seconds": turn.serial_seconds,
        "speculative_seconds": turn.speculative_seconds,
        "head_start": turn.head_start,
        "unused_lookaheads": turn.unused_lookaheads,
    })
}

fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    let fields = |object| if let Value::Object(fields) = object { fields } else { Map::new() };
    Value::Object(objects.into_iter().flat_map(fields).collect())
}

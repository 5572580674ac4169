//! The small operations that are on the clock in every turn. `RUNAHEAD_LOGS` names a folder of logs.

use std::collections::BTreeSet;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, criterion_group, criterion_main};
use runahead_benches::read_runs;
use runahead_drafters::{Recipe, Source};
use runahead_engine::{Command, Draft, DraftTurn, Engine, Finished, Input, Reply, Settings};
use runahead_runtime::{DraftRequest, Interrupt};
use runahead_trajectory::{Call, Observation, Trajectory, read_str, to_atif_text};

fn logs() -> Vec<Trajectory> {
    read_runs(&std::env::var("RUNAHEAD_LOGS").expect("RUNAHEAD_LOGS names the logs")).unwrap()
}

/// Drafts the turns of a fifth of the tasks. A draft's time includes taking in the turn before it.
fn draft(criterion: &mut Criterion) {
    let runs = logs();
    let tasks = BTreeSet::from_iter(runs.iter().map(|run| &run.task));
    let held_out = BTreeSet::from_iter(tasks.into_iter().step_by(5));
    let (asked, training): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| held_out.contains(&run.task));
    let trained =
        Recipe::learned(&Source::DEFAULT).train_by_task(training, &Interrupt::default()).unwrap();
    let turns = Vec::from_iter(
        asked.iter().flat_map(|&run| run.turns.iter().enumerate().map(move |turn| (run, turn))),
    );
    let (mut turns, mut drafter) = (turns.iter().cycle(), None);
    criterion.bench_function("a draft", |bencher| {
        bencher.iter_custom(|count| {
            let time_one = |&(run, (number, turn)): &(_, (usize, &runahead_trajectory::Turn))| {
                if number == 0 {
                    drafter = trained.drafter(run);
                }
                let (drafter, turn) = (drafter.as_mut().unwrap(), Arc::new(turn.clone()));
                let started = Instant::now();
                drafter.commit(&turn);
                black_box(drafter.draft(&DraftRequest::default()));
                started.elapsed()
            };
            turns.by_ref().take(count as usize).map(time_one).sum()
        })
    });
}

/// In each turn four calls are guessed and run early, and the actor then makes the first of them.
fn engine_turn(criterion: &mut Criterion) {
    let calls = ["a", "b", "c", "d"].map(|command| vec![Call::bash(command)]);
    let drafts = Vec::from_iter(
        calls.iter().map(|calls| Draft::new(vec![DraftTurn::new(calls.clone(), 0.1)])),
    );
    let mut engine = Engine::new(Settings::speculative(), true);
    criterion.bench_function("a turn of the engine", |bencher| {
        bencher.iter(|| {
            let (mut inputs, mut answer) = (vec![Input::Resume], None);
            while let Some(input) = inputs.pop().or_else(|| answer.take()) {
                for command in engine.handle(input, Duration::ZERO) {
                    let finished = Finished {
                        result: Observation::default(),
                        read_from: Vec::new(),
                        wrote: true,
                    };
                    match command {
                        Command::Ask { request, .. } => {
                            let reply = Reply { calls: calls[0].clone(), ..Reply::default() };
                            answer = Some(Input::Answered(request, Ok(reply)));
                        }
                        Command::Draft { id, .. } => {
                            inputs.push(Input::Drafted(id, drafts.clone()))
                        }
                        Command::Speculate(fork) => {
                            inputs.push(Input::Speculated(fork.id, Ok(finished)))
                        }
                        Command::Validate(_) => inputs.push(Input::Validated(Ok(()))),
                        Command::Commit { .. } => inputs.push(Input::Committed(Ok(()))),
                        Command::Run { .. } => panic!("the right guess was not served"),
                        _ => {}
                    }
                }
            }
        })
    });
}

fn reading(criterion: &mut Criterion) {
    let log = to_atif_text(&logs()[0]);
    criterion.bench_function("reading one run as ATIF", |bencher| {
        bencher.iter(|| read_str(black_box(&log), "log").unwrap())
    });
    let command = "cd src && timeout 300 cargo test --quiet 2>&1 | tail -20";
    criterion.bench_function("parsing a command", |bencher| {
        bencher.iter(|| runahead_bash::parse(black_box(command)).unwrap())
    });
}

criterion_group!(micro, draft, engine_turn, reading);
criterion_main!(micro);

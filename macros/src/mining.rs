//! Finds the macros in a set of runs.

use std::collections::HashMap;

use indexmap::IndexSet;
use runahead_trajectory::{Call, Speaker, Trajectory, Turn};

use crate::library::{FORMAT, Library, Macro, TaskCounts};

const LONGEST: usize = 4;
const KEPT: usize = 200;

/// Turns in a row in which the actor made one call. Tools and calls are known by their numbers.
struct Stretch {
    task: usize,
    tools: Vec<usize>,
    calls: Vec<usize>,
}

/// One time that a sequence of tools came. A list of these is in the order of tasks.
struct Occurrence<'a> {
    task: usize,
    /// The calls after the first.
    tail: &'a [usize],
}

impl Library {
    /// Learns from the runs that are not known to have failed.
    pub fn mine<'a>(runs: impl IntoIterator<Item = &'a Trajectory>) -> Self {
        let mut runs = Vec::from_iter(runs.into_iter().filter(|run| run.success != Some(false)));
        runs.sort_by_key(|run| &run.task);
        let (mut tasks, mut tools, mut calls) = (IndexSet::new(), IndexSet::new(), IndexSet::new());
        let mut stretches = Vec::new();
        for run in runs {
            let task = tasks.insert_full(&run.task).0;
            for turns in run.turns.split(|turn| !has_one_call(turn)) {
                let number =
                    |call: &'a Call| (tools.insert_full(call.name()).0, calls.insert_full(call).0);
                let (tools, calls) = turns.iter().flat_map(Turn::calls).map(number).unzip();
                stretches.push(Stretch { task, tools, calls });
            }
        }
        let seen = occurrences(&stretches);
        let found =
            seen.iter().filter(|(sequence, _)| sequence.len() > 1).map(|(sequence, all)| {
                let usual = usual_tail(all);
                Macro::new(
                    sequence.iter().map(|&it| tools[it].into()).collect(),
                    usual.into_iter().flatten().map(|&it| calls[it].clone()).collect(),
                    by_task(&seen[&sequence[..1]], all, usual),
                )
            });
        let mut macros = Vec::from_iter(found.filter(|it| it.evidence().is_enough()));
        macros.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.tools.cmp(&b.tools)));
        macros.truncate(KEPT);
        Self { format: FORMAT, tasks: tasks.into_iter().cloned().collect(), macros }
    }
}

fn has_one_call(turn: &Turn) -> bool {
    turn.speaker == Speaker::Actor && turn.actions.len() == 1
}

/// By sequence of tools.
fn occurrences(stretches: &[Stretch]) -> HashMap<&[usize], Vec<Occurrence<'_>>> {
    let mut seen: HashMap<_, Vec<_>> = HashMap::new();
    for Stretch { task, tools, calls } in stretches {
        for length in 1..=LONGEST {
            for (tools, calls) in tools.windows(length).zip(calls.windows(length)) {
                seen.entry(tools).or_default().push(Occurrence { task: *task, tail: &calls[1..] });
            }
        }
    }
    seen
}

/// `starts` are the occurrences of the sequence's first tool.
fn by_task(
    starts: &[Occurrence<'_>],
    mut all: &[Occurrence<'_>],
    usual: Option<&[usize]>,
) -> Vec<TaskCounts> {
    let counts = |starts: &[Occurrence<'_>]| {
        let task = starts[0].task;
        let (own, later) = all.split_at(all.iter().take_while(|it| it.task == task).count());
        all = later;
        let exact = own.iter().filter(|it| Some(it.tail) == usual).count();
        TaskCounts(task, own.len() as u32, (starts.len() - own.len()) as u32, exact as u32)
    };
    starts.chunk_by(|a, b| a.task == b.task).map(counts).collect()
}

/// The calls after the first that the most tasks made, if two or more did. Arguments that belong to
/// one task do not get into a library.
fn usual_tail<'a>(all: &[Occurrence<'a>]) -> Option<&'a [usize]> {
    // Each tail's number of tasks, the last of them, and its last place, which settles a tie.
    let mut counts: HashMap<&[usize], (usize, Option<usize>, usize)> = HashMap::new();
    for (place, &Occurrence { task, tail }) in all.iter().enumerate() {
        let count = counts.entry(tail).or_default();
        *count = (count.0 + usize::from(count.1 != Some(task)), Some(task), place);
    }
    let shared = counts.into_iter().filter(|(_, count)| count.0 > 1);
    shared.max_by_key(|(_, count)| (count.0, count.2)).map(|(tail, _)| tail)
}

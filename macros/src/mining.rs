//! Finds the macros in a set of runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use runahead_trajectory::{Call, Speaker, Trajectory};

use crate::library::{FORMAT, Library, Macro, TaskCounts};

const LONGEST: usize = 4;
const KEPT: usize = 200;

impl Library {
    /// Learns from the runs that are not known to have failed.
    pub fn mine<'a>(runs: impl IntoIterator<Item = &'a Trajectory>) -> Self {
        let runs: Vec<_> = runs.into_iter().filter(|run| run.success != Some(false)).collect();
        let tasks =
            Vec::from_iter(runs.iter().map(|run| run.task.clone()).collect::<BTreeSet<_>>());
        // For each sequence of tools, and each task: the calls that it occurred with.
        let mut seen: BTreeMap<Vec<&str>, BTreeMap<usize, Vec<Vec<&Call>>>> = BTreeMap::new();
        for run in runs {
            let task = tasks.binary_search(&run.task).expect("every task is listed");
            let single = |turn: &'a runahead_trajectory::Turn| {
                turn.calls()
                    .next()
                    .filter(|_| turn.speaker == Speaker::Actor && turn.actions.len() == 1)
            };
            let calls: Vec<Option<&Call>> = run.turns.iter().map(single).collect();
            for start in 0..calls.len() {
                let stretch: Vec<&Call> =
                    calls[start..].iter().take(LONGEST).map_while(|call| *call).collect();
                for length in 1..=stretch.len() {
                    let tools = stretch[..length].iter().map(|call| call.name()).collect();
                    seen.entry(tools)
                        .or_default()
                        .entry(task)
                        .or_default()
                        .push(stretch[1..length].into());
                }
            }
        }
        let found = seen.iter().filter(|(tools, _)| tools.len() > 1).map(|(tools, tails)| {
            let usual = usual_tail(tails);
            let counts = |(&task, starts): (&usize, &Vec<Vec<&Call>>)| {
                let tails = tails.get(&task).map_or(&[][..], Vec::as_slice);
                let exact = tails.iter().filter(|tail| Some(*tail) == usual).count();
                TaskCounts(
                    task,
                    tails.len() as u32,
                    (starts.len() - tails.len()) as u32,
                    exact as u32,
                )
            };
            let by_task = seen[&tools[..1]].iter().map(counts).collect();
            Macro::new(
                tools.iter().map(|&it| it.into()).collect(),
                usual.into_iter().flatten().copied().cloned().collect(),
                by_task,
            )
        });
        let mut macros: Vec<Macro> = found.filter(|it| it.evidence().is_enough()).collect();
        macros.sort_by(|a, b| b.score.total_cmp(&a.score));
        macros.truncate(KEPT);
        Self { format: FORMAT, tasks, macros }
    }
}

/// The calls after the first that the most tasks made, if two or more did. Arguments that belong to
/// one task do not get into a library.
fn usual_tail<'a, 'b>(tails: &'a BTreeMap<usize, Vec<Vec<&'b Call>>>) -> Option<&'a Vec<&'b Call>> {
    // Each tail's number of tasks, the last of them, and its last place, which settles a tie.
    let mut counts: HashMap<&Vec<&Call>, (usize, Option<usize>, usize)> = HashMap::new();
    let all = tails.iter().flat_map(|(&task, tails)| tails.iter().map(move |tail| (task, tail)));
    for (place, (task, tail)) in all.enumerate() {
        let count = counts.entry(tail).or_default();
        *count = (count.0 + usize::from(count.1 != Some(task)), Some(task), place);
    }
    let shared = counts.into_iter().filter(|(_, count)| count.0 > 1);
    shared.max_by_key(|(_, count)| (count.0, count.2)).map(|(tail, _)| tail)
}

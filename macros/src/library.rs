//! A set of macros: its file, and matching calls against it.

use runahead_engine::Macros;
use runahead_trajectory::Call;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::score::Evidence;

pub(crate) const FORMAT: u32 = 1;

/// A single step saves too little for the risk of committing it unasked.
const LEAST_STEPS: usize = 2;

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Library {
    pub(crate) format: u32,
    /// The tasks that it was mined from.
    pub(crate) tasks: Vec<String>,
    /// The best first.
    pub(crate) macros: Vec<Macro>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Macro {
    pub(crate) tools: Vec<String>,
    /// These four are for the reader. They are worked out again from `by_task`.
    support: u64,
    tasks: usize,
    reliability: f64,
    pub(crate) score: f64,
    /// The usual calls after the first, or none where their arguments differ from task to task.
    then: Vec<Call>,
    by_task: Vec<TaskCounts>,
}

/// A task's place in the library's list; how often the macro's first tool was followed by the rest,
/// and how often not; and how often by exactly the usual calls.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct TaskCounts(pub(crate) usize, pub(crate) u32, pub(crate) u32, pub(crate) u32);

impl Macro {
    pub(crate) fn new(tools: Vec<String>, then: Vec<Call>, by_task: Vec<TaskCounts>) -> Self {
        let mut new =
            Self { tools, support: 0, tasks: 0, reliability: 0.0, score: 0.0, then, by_task };
        let (evidence, rounded) = (new.evidence(), |value: f64| (value * 1e4).round() / 1e4);
        (new.support, new.tasks) = (evidence.support, evidence.tasks);
        (new.reliability, new.score) =
            (rounded(evidence.reliability()), rounded(evidence.score(new.tools.len())));
        new
    }

    pub(crate) fn evidence(&self) -> Evidence {
        self.by_task.iter().fold(Evidence::default(), |sum, &TaskCounts(_, support, against, _)| {
            Evidence {
                support: sum.support + u64::from(support),
                against: sum.against + u64::from(against),
                tasks: sum.tasks + usize::from(support > 0),
            }
        })
    }
}

impl Library {
    pub fn from_json(text: &str) -> Result<Self, String> {
        let document: serde_json::Value =
            serde_json::from_str(text).map_err(|error| error.to_string())?;
        if document["format"].as_u64() > Some(FORMAT.into()) {
            return Err("the library was written by a newer runahead".into());
        }
        let library: Self = serde_json::from_str(text)
            .map_err(|error| format!("it is no macro library: {error}"))?;
        match library
            .macros
            .iter()
            .position(|it| it.by_task.iter().any(|counts| counts.0 >= library.tasks.len()))
        {
            Some(number) => {
                Err(format!("macro {} counts a task that is not in `tasks`", number + 1))
            }
            None => Ok(library),
        }
    }

    /// One macro to a line, so that the file reads as a table.
    pub fn to_json(&self) -> String {
        let list = |items: Vec<String>| {
            items.iter().map(|item| format!("\n    {item}")).collect::<Vec<_>>().join(",")
        };
        let macros = list(
            self.macros
                .iter()
                .map(|it| serde_json::to_string(it).expect("a macro is plain data"))
                .collect(),
        );
        let tasks = list(self.tasks.iter().map(|task| json!(task).to_string()).collect());
        format!(
            "{{\n  \"format\": {},\n  \"macros\": [{macros}\n  ],\n  \"tasks\": [{tasks}\n  ]\n}}\n",
            self.format
        )
    }

    pub fn tasks(&self) -> &[String] {
        &self.tasks
    }

    /// Each macro's tools, support, number of tasks and reliability bound, the best first.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = (&[String], u64, usize, f64)> {
        self.macros.iter().map(|it| (&it.tools[..], it.support, it.tasks, it.reliability))
    }

    /// The library with some tasks' evidence taken out, and without the macros that needed it.
    pub fn without(&self, is_left_out: impl Fn(&str) -> bool) -> Self {
        let is_left_out: Vec<bool> = self.tasks.iter().map(|task| is_left_out(task)).collect();
        let macros = self.macros.iter().map(|it| {
            let by_task =
                it.by_task.iter().copied().filter(|counts| !is_left_out[counts.0]).collect();
            Macro::new(it.tools.clone(), it.then.clone(), by_task)
        });
        Self {
            format: self.format,
            tasks: self.tasks.clone(),
            macros: macros.filter(|it| it.evidence().is_enough()).collect(),
        }
    }

    /// The chains that macros propose after a call, each with the chance that all of it comes true.
    pub fn continuations<'a>(&'a self, call: &'a Call) -> impl Iterator<Item = (&'a [Call], f64)> {
        let starting = self.macros.iter().filter(|it| {
            !it.then.is_empty() && it.tools.first().is_some_and(|tool| tool == call.name())
        });
        starting.map(|it| {
            let (exact, evidence) =
                (it.by_task.iter().map(|counts| f64::from(counts.3)).sum::<f64>(), it.evidence());
            (&it.then[..], exact / (evidence.support + evidence.against + 1) as f64)
        })
    }
}

impl Macros for Library {
    /// The confirmed call may stand at any place in a macro but the last. What is committed is the
    /// longest common prefix of the macro's remaining tools and the queue.
    fn steps_after(&self, confirmed: &Call, queue: &[&Call]) -> usize {
        let tails = self.macros.iter().flat_map(|it| {
            (0..it.tools.len())
                .filter(|&at| it.tools[at] == confirmed.name())
                .map(|at| &it.tools[at + 1..])
        });
        let lengths = tails.map(|tail| {
            tail.iter().zip(queue).take_while(|(tool, call)| *tool == call.name()).count()
        });
        lengths.max().filter(|&steps| steps >= LEAST_STEPS).unwrap_or(0)
    }
}

//! summary.json: the sums over all runs, and the figures made from them.

use std::collections::BTreeMap;

use runahead_engine::Fidelity;
use serde::{Deserialize, Serialize};

use crate::{Counts, Ending, Measures, Row, Setup, Shard, speedup_interval, upper_bound_95};

/// docs/run-folder.md explains each field. A ratio of nothing is `None`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    #[serde(flatten)]
    pub setup: Setup,
    #[serde(flatten)]
    pub ending: Option<Ending>,
    pub trajectories: u64,
    pub tasks: u64,
    pub failures: u64,
    pub speedup: Option<f64>,
    pub speedup_ci95: Option<[f64; 2]>,
    pub speedup_without_diverged: Option<f64>,
    pub ceiling: Option<f64>,
    pub requests_per_turn: Option<f64>,
    pub tool_seconds_hidden: f64,
    /// Leaves out commands that sleep or that timed out.
    pub tool_share_hidden: Option<f64>,
    pub false_accept_bound_per_accept: Option<f64>,
    pub false_accept_bound_per_task: Option<f64>,
    /// Here every accept that differs at all, or is unaudited, counts as a false one.
    pub false_accept_bound_without_excuses: Option<f64>,
    pub speedup_by_model: BTreeMap<String, Option<f64>>,
    pub speedup_by_outcome: BTreeMap<String, Option<f64>>,
    #[serde(flatten)]
    pub measures: Measures,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Summary {
    pub(crate) fn new(setup: Setup, rows: &[Row], failures: u64) -> Self {
        let (measures, counts) = sum(rows);
        let tasks = grouped(rows, |row| Some((&row.identity.domain, &row.identity.task)));
        let times: Vec<_> =
            tasks.values().map(|(it, _)| (it.serial_seconds, it.speculative_seconds)).collect();
        let speedup =
            |(it, _): &(Measures, Counts)| ratio(it.serial_seconds, it.speculative_seconds);
        let speedups = |key: fn(&Row) -> Option<String>| {
            grouped(rows, key).iter().map(|(key, sums)| (key.clone(), speedup(sums))).collect()
        };
        let tasks_where = |is_it: fn(&Counts) -> bool| {
            tasks.values().filter(|(_, counts)| is_it(counts)).count() as u64
        };
        let working_seconds = measures.tool_seconds - measures.waiting_seconds;
        let working_seconds_left = counts.tool_wait_seconds - measures.waiting_seconds_left;
        let overall = ratio(measures.serial_seconds, measures.speculative_seconds);
        Self {
            setup,
            ending: ending(rows),
            trajectories: rows.len() as u64,
            tasks: tasks.len() as u64,
            failures,
            speedup: overall,
            speedup_ci95: overall.map(|_| speedup_interval(&times)),
            speedup_without_diverged: ratio(
                measures.serial_seconds,
                measures.speculative_seconds + measures.diverged_seconds,
            ),
            ceiling: ratio(measures.serial_seconds, measures.ceiling_seconds),
            requests_per_turn: ratio(counts.actor_requests as f64, counts.turns as f64),
            tool_seconds_hidden: measures.tool_seconds - counts.tool_wait_seconds,
            tool_share_hidden: ratio(working_seconds - working_seconds_left, working_seconds),
            false_accept_bound_per_accept: upper_bound_95(
                counts.false_accepts.min(counts.accepts_audited),
                counts.accepts_audited,
            ),
            false_accept_bound_per_task: upper_bound_95(
                tasks_where(|it| it.false_accepts > 0),
                tasks_where(|it| it.accepts_audited + it.false_accepts > 0),
            ),
            false_accept_bound_without_excuses: {
                let accepts = counts.accepts_audited + counts.accepts_unaudited;
                let doubtful =
                    counts.accepts_differing.max(counts.false_accepts) + counts.accepts_unaudited;
                upper_bound_95(doubtful.min(accepts), accepts)
            },
            speedup_by_model: speedups(|row| row.identity.model.clone()),
            speedup_by_outcome: speedups(|row| {
                row.identity.success.map(|it| if it { "success" } else { "failure" }.into())
            }),
            measures,
            counts,
        }
    }

    /// Returns whether there was a false accept or a failed run, or the drafter mostly failed.
    pub fn is_flawed(&self) -> bool {
        let is_drafter_broken = self.counts.drafter_failures * 2 > self.counts.drafter_requests;
        self.counts.false_accepts + self.failures > 0 || is_drafter_broken
    }

    /// Whether no tool ran, or no serial arm.
    pub fn is_estimated(&self) -> bool {
        self.setup.estimate || self.ending.is_some()
    }

    /// What a reader of the figures must be told.
    pub fn caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if self.setup.estimate {
            caveats.push("No tool ran, so this is an estimate and nothing is audited. Use --env shell or --env worker to measure.".into());
        }
        if self.setup.env == "proxy" {
            caveats.push("No serial arm ran. Its time is estimated as if each answer had taken as long without the early requests beside it.".into());
        } else if self.ending.is_some() {
            caveats.push("No serial arm ran. Its time is estimated as the sum of the committed requests and calls, and tracing lengthens those that ran early, so a small gain may be a loss. Replay the run to measure it.".into());
        }
        if let failures @ 1.. = self.counts.drafter_failures {
            let requests = self.counts.drafter_requests;
            caveats.push(format!("Warning: the drafter failed in {failures} of {requests} requests, so the speedup may be too low. The drafter_failure lines of audit.jsonl give the causes."));
        }
        let is_replay = self.ending.is_none();
        if is_replay && self.setup.actor_slots > 1 && self.measures.turns_ruled_out_by_reasoning > 0
        {
            caveats.push("Reasoning returns to the prompt, so no lookahead runs ahead of a turn that has it. If the agent drops reasoning from its context, pass --drop-reasoning.".into());
        }
        caveats.extend(self.fidelity_caveat().map(String::from));
        if let Shard { index, count: count @ 2.. } = self.setup.shard {
            caveats.push(format!("This is shard {index} of {count}; `runahead merge` joins them."));
        }
        if let jobs @ 2.. = self.setup.jobs {
            caveats.push(format!("{jobs} jobs ran at once, each on cores of its own. They shared the caches and the disk."));
        }
        if self.setup.folds.is_some() && self.setup.shard.count == 1 && self.tasks == 1 {
            caveats.push("All runs are of one task, so no fold had another to learn from.".into());
        }
        if self.measures.turns_estimated > 0 {
            let (count, seconds) = (self.measures.turns_estimated, self.setup.model_seconds);
            caveats.push(format!("{count} turns had no usable latency, and were given their run's median or --model-seconds {seconds}."));
        }
        if self.measures.calls_estimated > 0 {
            let (count, seconds) = (self.measures.calls_estimated, self.setup.assumed_tool_seconds);
            caveats.push(format!("{count} calls had no time of their own in the log, and were given --tool-seconds {seconds}."));
        }
        caveats
    }

    fn fidelity_caveat(&self) -> Option<&'static str> {
        Some(match self.setup.fidelity {
            Fidelity::Exact => return None,
            Fidelity::Actions => {
                "Lookahead prompts may have lacked prose or reasoning. Replay cannot show that the actor would choose the same calls."
            }
            Fidelity::Macro if self.setup.estimate => {
                "A macro commits only steps that have really run, so none could be committed here."
            }
            Fidelity::Macro => {
                "Macro steps were committed without the actor. Replay cannot tell whether the tasks would still succeed."
            }
        })
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// The first run's, with the tokens of all.
fn ending(rows: &[Row]) -> Option<Ending> {
    rows.iter().filter_map(|row| row.identity.ending.clone()).reduce(|mut first, other| {
        first.tokens += other.tokens;
        first
    })
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Row>) -> (Measures, Counts) {
    let (mut measures, mut counts) = (Measures::default(), Counts::default());
    for row in rows {
        measures += row.measures;
        counts += &row.counts;
    }
    (measures, counts)
}

fn grouped<'a, K: Ord>(
    rows: &'a [Row],
    key: impl Fn(&'a Row) -> Option<K>,
) -> BTreeMap<K, (Measures, Counts)> {
    let mut groups: BTreeMap<K, Vec<&Row>> = BTreeMap::new();
    rows.iter().for_each(|row| {
        key(row).into_iter().for_each(|key| groups.entry(key).or_default().push(row))
    });
    groups.into_iter().map(|(key, rows)| (key, sum(rows))).collect()
}

//! Counts an audit log, line by line. A replay and a later recount both go through here.

use std::collections::{BTreeMap, HashMap};

use runahead_audit::Verdict;
use runahead_engine::{Event, SpeculationId, Timed};
use runahead_trajectory::ServedFrom;
use serde::{Deserialize, Serialize};

use crate::{Identity, Line, Measures, Note, Record};

/// A guess counts towards top-k accuracy if it is among this many.
const TOP_K: usize = 3;

/// docs/run-folder.md explains each field.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    pub turns: u64,
    pub calls: u64,
    pub calls_reused: u64,
    pub actor_requests: u64,
    #[serde(default)]
    pub drafter_requests: u64,
    #[serde(default)]
    pub drafter_failures: u64,
    pub speculations: u64,
    pub turns_with_calls: u64,
    pub top_1_hits: u64,
    pub top_3_hits: u64,
    pub macro_steps: u64,
    pub audited: u64,
    #[serde(default)]
    pub differences: u64,
    #[serde(default)]
    pub excuses: BTreeMap<String, u64>,
    pub noise: u64,
    pub false_accepts: u64,
    pub unaudited: u64,
    pub diverged: u64,
    pub accepts_audited: u64,
    #[serde(default)]
    pub accepts_unaudited: u64,
    #[serde(default)]
    pub accepts_differing: u64,
    pub accepts_crossing_writes: u64,
    pub tool_wait_seconds: f64,
    pub wasted_tool_seconds: f64,
    pub rejects: BTreeMap<String, u64>,
    pub native_calls: BTreeMap<String, u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub id: String,
    pub identity: Identity,
    pub measures: Measures,
    pub counts: Counts,
}

impl Row {
    pub fn speedup(&self) -> f64 {
        self.measures.serial_seconds / self.measures.speculative_seconds
    }
}

#[derive(Default)]
pub struct Tally {
    /// The runs whose last line has come.
    pub rows: Vec<Row>,
    pub failures: u64,
    open: HashMap<String, OpenRun>,
}

#[derive(Default)]
struct OpenRun {
    counts: Counts,
    /// When each live speculation started and, if it has, finished.
    spans: HashMap<SpeculationId, (f64, Option<f64>)>,
}

impl Tally {
    pub fn add(&mut self, line: &Line) {
        match &line.record {
            Record::Note(Note::Failure { .. }) => {
                self.open.remove(&line.run);
                self.failures += 1;
            }
            Record::Note(Note::End { identity, measures }) => {
                let counts = self.open.remove(&line.run).unwrap_or_default().counts;
                self.rows.push(Row {
                    id: line.run.clone(),
                    identity: (**identity).clone(),
                    measures: *measures,
                    counts,
                });
            }
            &Record::Note(Note::Verdict {
                ref judgement,
                speculation,
                crossed_write,
                by_user,
                ..
            }) => {
                let (counts, verdict) = (&mut self.run(line).counts, judgement.verdict);
                let is_audited = verdict != Verdict::Unaudited;
                let differs = is_audited && verdict != Verdict::Same;
                counts.differences += u64::from(differs && !by_user);
                counts.accepts_differing += u64::from(differs && speculation.is_some());
                counts.accepts_unaudited += u64::from(!is_audited && speculation.is_some());
                for excused in judgement.excuses.iter().filter(|_| !by_user) {
                    *counts.excuses.entry(excused.rule.to_string()).or_default() += 1;
                }
                counts.false_accepts += u64::from(verdict == Verdict::FalseAccept);
                counts.audited += u64::from(is_audited && !by_user);
                counts.noise += u64::from(verdict == Verdict::Noise && !by_user);
                counts.unaudited += u64::from(!is_audited && !by_user);
                counts.accepts_audited += u64::from(is_audited && speculation.is_some());
                counts.accepts_crossing_writes += u64::from(is_audited && crossed_write);
            }
            Record::Note(Note::Settings(_) | Note::Serial { .. }) => {}
            Record::Engine(event) => self.run(line).add(event),
        }
    }

    /// The runs that have lines but no last one.
    pub fn unfinished(&self) -> impl Iterator<Item = &str> {
        self.open.keys().map(String::as_str)
    }

    fn run(&mut self, line: &Line) -> &mut OpenRun {
        self.open.entry(line.run.clone()).or_default()
    }
}

impl OpenRun {
    fn add(&mut self, Timed { at, event }: &Timed) {
        let counts = &mut self.counts;
        match event {
            Event::Ask { .. } => counts.actor_requests += 1,
            Event::DrafterRequest => counts.drafter_requests += 1,
            Event::DrafterFailure { .. } => counts.drafter_failures += 1,
            Event::Confirm { calls, rank, .. } => {
                counts.turns += 1;
                counts.turns_with_calls += u64::from(*calls > 0);
                counts.top_1_hits += u64::from(*rank == Some(0));
                counts.top_3_hits += u64::from(rank.is_some_and(|rank| rank < TOP_K));
            }
            Event::MacroStep { diverged, .. } => {
                counts.macro_steps += 1;
                counts.diverged += u64::from(*diverged);
            }
            Event::Speculate { id, .. } => {
                counts.speculations += 1;
                self.spans.insert(*id, (*at, None));
            }
            Event::Finish { id, .. } => {
                self.spans.entry(*id).and_modify(|span| span.1 = Some(*at));
            }
            Event::Reject { id, reason, .. } => {
                *counts.rejects.entry(reason.clone()).or_default() += 1;
                counts.wasted_tool_seconds +=
                    self.spans.remove(id).map_or(0.0, |(start, end)| end.unwrap_or(*at) - start);
            }
            Event::Serve { from, seconds, reason, .. } => {
                counts.calls += 1;
                counts.calls_reused += u64::from(*from == ServedFrom::Speculation);
                counts.tool_wait_seconds += seconds;
                reason.iter().for_each(|reason| {
                    *counts.native_calls.entry(reason.clone()).or_default() += 1
                });
            }
            _ => {}
        }
    }
}

impl std::ops::AddAssign<&Self> for Counts {
    fn add_assign(&mut self, other: &Self) {
        macro_rules! add {
            ($($field:ident)*) => { $(self.$field += other.$field;)* };
        }
        add!(drafter_requests drafter_failures);
        add!(turns calls calls_reused actor_requests speculations turns_with_calls top_1_hits top_3_hits);
        add!(differences accepts_unaudited accepts_differing);
        add!(macro_steps audited noise false_accepts unaudited diverged);
        add!(accepts_audited accepts_crossing_writes tool_wait_seconds wasted_tool_seconds);
        for (sums, more) in [
            (&mut self.rejects, &other.rejects),
            (&mut self.native_calls, &other.native_calls),
            (&mut self.excuses, &other.excuses),
        ] {
            more.iter()
                .for_each(|(reason, count)| *sums.entry(reason.clone()).or_default() += count);
        }
    }
}

//! What each arm spent its time on, in lanes within which nothing overlaps.

use std::collections::{BTreeMap, HashMap};

use runahead_engine::{Event, RequestId, SpeculationId, Timed};
use runahead_trajectory::{ServedFrom, Speaker};

use super::{Decision, Ruling};
use crate::{Note, Record, SerialTurn};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// A request about the committed history.
    Model,
    /// A request about a guessed history that came true.
    Lookahead,
    /// A request whose answer was not used.
    Wasted,
    /// A call that ran when it was asked for.
    Tool,
    /// The actor's wait for a speculation's end, verification and commit.
    Commit,
    Accepted,
    Rejected,
    User,
}

impl From<Activity> for &str {
    fn from(activity: Activity) -> Self {
        match activity {
            Activity::Model => "model",
            Activity::Lookahead => "lookahead",
            Activity::Wasted => "wasted",
            Activity::Tool => "tool",
            Activity::Commit => "commit",
            Activity::Accepted => "accepted",
            Activity::Rejected => "rejected",
            Activity::User => "user",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    pub activity: Activity,
    pub start: f64,
    pub end: f64,
    /// The actor's turn that a request is for.
    pub turn: Option<usize>,
    /// An index into the story's decisions.
    pub decision: Option<usize>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Lane {
    pub name: &'static str,
    pub spans: Vec<Span>,
}

#[derive(Default)]
pub(super) struct Timeline {
    serial: Vec<SerialTurn>,
    /// Each with the activity that it has if its answer is used, and whether it was.
    requests: BTreeMap<RequestId, (Span, bool)>,
    speculations: BTreeMap<SpeculationId, Span>,
    /// The actor's waits, for a step or for a user.
    waits: Vec<(Span, Option<usize>)>,
}

fn span(activity: Activity, start: f64, end: f64) -> Span {
    Span { activity, start, end, turn: None, decision: None }
}

impl Timeline {
    pub(super) fn add(&mut self, record: &Record) {
        let (at, event) = match record {
            Record::Engine(Timed { at, event }) => (*at, event),
            Record::Note(Note::Serial { turns }) => return self.serial.clone_from(turns),
            Record::Note(_) => return,
        };
        let end = |span: &mut Span| span.end = span.end.min(at);
        match *event {
            Event::Ask { request, turn, ahead, .. } => {
                let activity = if ahead == 0 { Activity::Model } else { Activity::Lookahead };
                let span = Span { turn: Some(turn), ..span(activity, at, f64::INFINITY) };
                self.requests.insert(request, (span, false));
            }
            Event::Answer { request } | Event::Cancel { request } => {
                self.requests.entry(request).and_modify(|it| end(&mut it.0));
            }
            Event::Confirm { request, .. } => {
                self.requests.entry(request).and_modify(|it| it.1 = true);
            }
            Event::Speculate { id, .. } => {
                self.speculations.insert(id, span(Activity::Rejected, at, f64::INFINITY));
            }
            Event::Finish { id, .. } | Event::Reject { id, .. } => {
                self.speculations.entry(id).and_modify(end);
            }
            Event::Serve { step, from, seconds, .. } => {
                let is_native = from == ServedFrom::Native;
                let activity = if is_native { Activity::Tool } else { Activity::Commit };
                self.waits.push((span(activity, at - seconds, at), Some(step)));
            }
            Event::Wait { seconds } => {
                self.waits.push((span(Activity::User, at, at + seconds), None))
            }
            _ => {}
        }
    }

    pub(super) fn finish(self, decisions: &[Decision]) -> Vec<Lane> {
        let indices = || decisions.iter().enumerate();
        let of_step: HashMap<_, _> = indices().flat_map(|(at, it)| Some((it.step?, at))).collect();
        let of_speculation: HashMap<_, _> =
            indices().flat_map(|(at, it)| Some((it.speculation?, at))).collect();
        let waits = self.waits.into_iter().map(|(span, step)| Span {
            decision: step.and_then(|step| of_step.get(&step).copied()),
            ..span
        });
        let requests = self.requests.into_values().map(|(span, is_used)| Span {
            activity: if is_used { span.activity } else { Activity::Wasted },
            ..span
        });
        let speculations = self.speculations.into_iter().map(|(id, span)| {
            let decision = of_speculation.get(&id).copied();
            let is_accepted = decision.is_some_and(|it| decisions[it].ruling == Ruling::Accept);
            let activity = if is_accepted { Activity::Accepted } else { Activity::Rejected };
            Span { activity, decision, ..span }
        });
        let mut lanes = vec![Lane { name: "serial", spans: serial(&self.serial, &of_step) }];
        lanes.extend(stack("requests", requests));
        lanes.push(Lane { name: "waits", spans: waits.collect() });
        lanes.extend(stack("speculations", speculations));
        lanes
    }
}

fn serial(turns: &[SerialTurn], of_step: &HashMap<usize, usize>) -> Vec<Span> {
    let (mut spans, mut now, mut actor_turns, mut steps) = (Vec::new(), 0.0, 0.., 0..);
    let mut next = |activity, seconds: f64| {
        now += seconds;
        span(activity, now - seconds, now)
    };
    for SerialTurn { speaker, seconds, tool_seconds } in turns {
        match speaker {
            Speaker::Actor => {
                spans.push(Span { turn: actor_turns.next(), ..next(Activity::Model, *seconds) })
            }
            _ if *seconds > 0.0 => spans.push(next(Activity::User, *seconds)),
            _ => {}
        }
        for (&seconds, step) in tool_seconds.iter().zip(steps.by_ref()) {
            spans.push(Span {
                decision: of_step.get(&step).copied(),
                ..next(Activity::Tool, seconds)
            });
        }
    }
    spans
}

/// Puts each span, in the order of their starts, in the first lane that is free.
fn stack(name: &'static str, spans: impl Iterator<Item = Span>) -> Vec<Lane> {
    let mut lanes: Vec<Lane> = Vec::new();
    for span in spans.filter(|span| span.end.is_finite()) {
        let is_free = |lane: &&mut Lane| lane.spans.last().is_none_or(|it| it.end <= span.start);
        match lanes.iter_mut().find(is_free) {
            Some(lane) => lane.spans.push(span),
            None => lanes.push(Lane { name, spans: vec![span] }),
        }
    }
    lanes
}

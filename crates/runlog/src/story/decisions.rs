//! What became of each speculation and each call, with the evidence.

use std::collections::HashMap;

use runahead_audit::Verdict;
use runahead_engine::{Event, SpeculationId, Timed};
use runahead_trajectory::{Call, ServedFrom};
use serde::Serialize;

use crate::{Note, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Ruling {
    Accept,
    Reject,
    /// The actor's call ran when it asked.
    Native,
    /// A macro's step was taken without the actor.
    Macro,
    /// A user's own call.
    User,
}

impl From<Ruling> for &str {
    fn from(ruling: Ruling) -> Self {
        match ruling {
            Ruling::Accept => "accept",
            Ruling::Reject => "reject",
            Ruling::Native => "native",
            Ruling::Macro => "macro",
            Ruling::User => "user",
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Decision {
    pub at: f64,
    #[serde(rename = "decision")]
    pub ruling: Ruling,
    pub step: Option<usize>,
    pub speculation: Option<SpeculationId>,
    pub call: Call,
    pub reason: Option<String>,
    /// The audit's word on it.
    pub verdict: Option<&'static str>,
    pub evidence: String,
    /// The newest speculation whose writes its fork held, and those whose writes it saw.
    pub forked_on: Option<SpeculationId>,
    pub read_from: Vec<SpeculationId>,
}

#[derive(Default)]
pub(super) struct Decisions {
    made: Vec<Decision>,
    links: HashMap<SpeculationId, (Option<SpeculationId>, Vec<SpeculationId>)>,
    by_step: HashMap<usize, usize>,
    last_reject: HashMap<Call, usize>,
    now: f64,
}

impl Decisions {
    pub(super) fn add(&mut self, record: &Record) {
        match record {
            Record::Engine(Timed { at, event }) => {
                self.now = *at;
                self.add_event(event);
            }
            Record::Note(Note::Verdict { step, call, judgement, .. }) => {
                self.judge(*step, call, judgement.verdict, &judgement.evidence)
            }
            Record::Note(_) => {}
        }
    }

    pub(super) fn finish(self) -> Vec<Decision> {
        self.made
    }

    fn add_event(&mut self, event: &Event) {
        match event {
            Event::Speculate { id, parents, .. } => {
                self.links.insert(*id, (parents.last().copied(), Vec::new()));
            }
            Event::Finish { id, read_from } => {
                self.links.entry(*id).or_default().1.clone_from(read_from)
            }
            Event::Accept { id, step, call, crossed } => {
                let steps = Vec::from_iter(crossed.iter().map(usize::to_string)).join(", ");
                self.push(Ruling::Accept, Some(*id), Some(*step), call).evidence = match &crossed[..]
                {
                    [] => "the same call, and no other step since its fork could write".into(),
                    [_] => format!("the same call, and its inputs outlasted step {steps}"),
                    _ => format!("the same call, and its inputs outlasted steps {steps}"),
                };
            }
            Event::Reject { id, call, reason, evidence } => {
                // A commit that found a last objection takes its accept back.
                self.made.pop_if(|last| last.speculation == Some(*id));
                self.last_reject.insert(call.clone(), self.made.len());
                let decision = self.push(Ruling::Reject, Some(*id), None, call);
                (decision.reason, decision.evidence) = (Some(reason.clone()), evidence.clone());
            }
            Event::Serve { from: ServedFrom::Native, step, call, reason, .. } => {
                let last = self.last_reject.get(call).and_then(|&index| self.made.get(index));
                let evidence = last.map_or("no guess of it had started".into(), |it| {
                    let reason = it.reason.as_deref().unwrap_or_default();
                    format!("the last guess of it was rejected as {reason}: {}", it.evidence)
                });
                let decision = self.push(Ruling::Native, None, Some(*step), call);
                (decision.reason, decision.evidence) = (reason.clone(), evidence);
            }
            Event::MacroStep { calls, diverged, .. } => {
                for call in calls {
                    let decision = self.push(Ruling::Macro, None, None, call);
                    decision.verdict = diverged.then_some("diverged");
                    let how = if *diverged { "otherwise" } else { "the same" };
                    decision.evidence = format!("the recorded actor did {how}");
                }
            }
            _ => {}
        }
    }

    fn judge(&mut self, step: usize, call: &Call, verdict: Verdict, evidence: &str) {
        let decision = match self.by_step.get(&step) {
            Some(&index) if index < self.made.len() => &mut self.made[index],
            _ => self.push(Ruling::User, None, Some(step), call),
        };
        decision.verdict = Some(match verdict {
            Verdict::Same => "same",
            Verdict::Noise => "noise",
            Verdict::FalseAccept => "false_accept",
            Verdict::Unaudited => "unaudited",
        });
        if !evidence.is_empty() {
            let separator = if decision.evidence.is_empty() { "" } else { "; " };
            decision.evidence += &format!("{separator}audit: {evidence}");
        }
    }

    fn push(
        &mut self,
        ruling: Ruling,
        speculation: Option<SpeculationId>,
        step: Option<usize>,
        call: &Call,
    ) -> &mut Decision {
        let links = speculation.and_then(|id| self.links.get(&id).cloned());
        let (forked_on, read_from) = links.unwrap_or_default();
        let (at, call, index) = (self.now, call.clone(), self.made.len());
        self.by_step.extend(step.map(|step| (step, index)));
        let (reason, verdict, evidence) = Default::default();
        self.made.push(Decision {
            at,
            ruling,
            step,
            speculation,
            call,
            reason,
            verdict,
            evidence,
            forked_on,
            read_from,
        });
        &mut self.made[index]
    }
}

//! Runs one recording in both arms, and audits the speculative one.

use std::collections::HashMap;
use std::time::SystemTime;

use runahead_audit::{Judgement, audit};
use runahead_engine::Event;
use runahead_runlog::{Note, Record};
use runahead_runtime::{Failure, State};
use runahead_trajectory::{Speaker, Turn};

use crate::arm::{Arm, ArmPlan, ArmRunner};
use crate::latency::{self, Speed};
use crate::reruns::Rerunner;
use crate::reward::reward_note;
use crate::writers::writers;

pub(crate) struct Arms {
    /// The script is the recording with the latencies that both arms are charged. The serial arm's
    /// turns have those latencies too, and the recording's token counts.
    pub(crate) script: Vec<Turn>,
    pub(crate) serial: Arm,
    pub(crate) speculative: Arm,
}

impl Arms {
    /// `plan` is that of the speculative arm. The audit's verdicts go to its log.
    pub(crate) fn run(
        runner: &mut ArmRunner<'_>,
        mut plan: ArmPlan<'_>,
        speed: Option<Speed>,
        serial_first: bool,
        is_audited: bool,
    ) -> Result<Self, Failure> {
        let (began, trajectory, timing) = (SystemTime::now(), runner.trajectory, runner.timing);
        let mut script = latency::timed_turns(trajectory, &[], timing, speed);
        let mut serial = None;
        // Where a log merges model and tool time, the latencies are known only after the serial arm.
        if serial_first || latency::merges_tool_time(trajectory) {
            let mut arm = runner.run(&script, ArmPlan::scored())?;
            let corrected = latency::timed_turns(trajectory, &arm.turns, timing, speed);
            arm.seconds += total_seconds(&corrected) - total_seconds(&script);
            (script, serial) = (corrected, Some(arm));
        }
        let log = plan.log.take().expect("the speculative arm is logged");
        let speculative = runner.run(&script, ArmPlan { log: Some(&mut *log), ..plan })?;
        let mut serial = serial.map_or_else(|| runner.run(&script, ArmPlan::scored()), Ok)?;
        for (turn, timed) in serial.turns.iter_mut().zip(&script) {
            turn.seconds = timed.seconds;
            turn.prompt_tokens = timed.prompt_tokens;
            turn.completion_tokens = timed.completion_tokens;
        }
        if runner.provider.is_real() {
            writers(&speculative).try_for_each(|note| log.log(Record::Note(note)))?;
            let (found, expected) = (&speculative.steps, &serial.steps);
            let mut reruns =
                Rerunner { runner, script: &script, speculative: found, serial: expected };
            let judgements = match is_audited {
                true => audit(found, expected.clone(), began, &mut reruns)?,
                false => Vec::from_iter(
                    found.iter().map(|_| Judgement::unaudited("--no-audit was given")),
                ),
            };
            verdicts(&speculative, judgements).try_for_each(|note| log.log(Record::Note(note)))?;
        }
        if let Some(note) = reward_note(runner, &script, &serial, &speculative)? {
            log.log(Record::Note(note))?;
        }
        Ok(Self { script, serial, speculative })
    }
}

fn total_seconds(turns: &[Turn]) -> f64 {
    turns.iter().filter_map(|turn| turn.seconds).sum()
}

fn verdicts(arm: &Arm, judgements: Vec<Judgement>) -> impl Iterator<Item = Note> {
    let mut accepts = HashMap::new();
    for event in &arm.events {
        match event {
            Event::Accept { id, step, crossed, .. } => drop(accepts.insert(*step, (*id, crossed))),
            Event::Reject { id, .. } => accepts.retain(|_, (accepted, _)| accepted != id),
            _ => {}
        }
    }
    let start = State::default();
    let wrote = move |&step: &usize| {
        let before = step.checked_sub(1).map_or(&start, |previous| &arm.steps[previous].state);
        arm.steps[step].state.items != before.items
    };
    let calls = arm.turns.iter().flat_map(|turn| turn.calls().map(|call| (call, turn.speaker)));
    calls.zip(judgements).enumerate().map(move |(step, ((call, caller), judgement))| {
        let (speculation, crossed) = accepts.get(&step).copied().unzip();
        let crossed_write = crossed.is_some_and(|steps| steps.iter().any(&wrote));
        let by_user = caller != Speaker::Actor;
        Note::Verdict { step, call: call.clone(), judgement, speculation, crossed_write, by_user }
    })
}

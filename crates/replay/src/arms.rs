//! Runs one recording in both arms, and audits the speculative one.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use runahead_analysis::{Judgement, Note, Record, Step, TIMED_OUT, Verdict, audit, space_out};
use runahead_engine::{
    Clock, Drafter, Environment, Event, Failure, FastClock, Inbox, Observer, RealClock, Session,
    Settings, State, Timed,
};
use runahead_environments::Provider;
use runahead_trajectory::{Observation, Speaker, Trajectory, Turn};

use crate::folder::Unfinished;
use crate::latency::{self, Speed};
use crate::load::under_load;
use crate::{Decoys, RecordedActor, Timing};

/// How many serial runs may be spent on telling noise from a false accept.
const SERIAL_RUNS: usize = 6;

/// A call whose output varies by itself may have a rare outcome too, and gets more while they are cheap.
const RUNS_FOR_RANDOM: usize = 24;
const TIME_FOR_RANDOM: Duration = Duration::from_secs(120);

pub(crate) struct Arms<'a> {
    pub(crate) trajectory: &'a Trajectory,
    pub(crate) provider: &'a mut dyn Provider,
    pub(crate) timing: &'a Timing,
    pub(crate) speed: Option<Speed>,
    pub(crate) decoys: &'a Decoys,
    pub(crate) seed: u64,
    pub(crate) keep_workspace: bool,
}

/// What one arm did.
pub(crate) struct Arm {
    pub(crate) turns: Vec<Turn>,
    pub(crate) seconds: f64,
    pub(crate) events: Vec<Event>,
    steps: Vec<Step>,
}

pub(crate) struct Outcome {
    /// The recording, with the latencies that both arms are charged.
    pub(crate) script: Vec<Turn>,
    pub(crate) serial: Arm,
    pub(crate) speculative: Arm,
}

impl Arms<'_> {
    pub(crate) fn run(
        &mut self,
        settings: Settings,
        drafter: Option<Box<dyn Drafter>>,
        serial_first: bool,
        run: &mut Unfinished,
    ) -> Result<Outcome, Failure> {
        let began = SystemTime::now();
        let mut script = latency::timed_turns(self.trajectory, &[], self.timing, self.speed);
        let mut serial = None;
        // Where a log merges model and tool time, the latencies are known only after the serial arm.
        if serial_first || latency::merges_tool_time(self.trajectory) {
            let mut arm = self.serial(&script)?;
            let corrected =
                latency::timed_turns(self.trajectory, &arm.turns, self.timing, self.speed);
            arm.seconds += total_seconds(&corrected) - total_seconds(&script);
            (script, serial) = (corrected, Some(arm));
        }
        let workspace = self.keep_workspace.then(|| run.path().join("workspace"));
        let speculative = self.arm(&script, settings, drafter, Some(run), workspace.as_deref())?;
        let mut serial = serial.map_or_else(|| self.serial(&script), Ok)?;
        if self.provider.is_real() {
            let judgements =
                self.judge(&script, &speculative.steps, std::mem::take(&mut serial.steps), began)?;
            verdicts(&speculative, judgements).try_for_each(|note| run.log(Record::Note(note)))?;
        }
        Ok(Outcome { script, serial, speculative })
    }

    /// Adds serial runs for as long as a difference is unexplained, each as far as the last such step.
    fn judge(
        &mut self,
        script: &[Turn],
        steps: &[Step],
        first: Vec<Step>,
        began: SystemTime,
    ) -> Result<Vec<Judgement>, Failure> {
        let (mut serial, started) = (vec![first], Instant::now());
        loop {
            let judgements = audit(steps, &serial, began..SystemTime::now());
            let is_random = |step: usize| {
                let mut results = serial.iter().filter_map(|run| Some(&run.get(step)?.result));
                results.next().is_some_and(|first| results.any(|it| it != first))
            };
            let has_time = serial.len() < RUNS_FOR_RANDOM && started.elapsed() < TIME_FOR_RANDOM;
            let last = judgements.iter().enumerate().rposition(|(step, it)| {
                let may_be_rare = it.verdict == Verdict::FalseAccept && is_random(step);
                it.is_unexplained && (serial.len() < SERIAL_RUNS || (has_time && may_be_rare))
            });
            let Some(last) = last else { return Ok(judgements) };
            let starts = script
                .iter()
                .scan(0, |count, turn| Some(std::mem::replace(count, *count + turn.actions.len())));
            let needed = starts.take_while(|&start| start <= last).count();
            space_out(SERIAL_RUNS.saturating_sub(serial.len()));
            let mut run = || self.serial(&script[..needed]).map(|arm| arm.steps);
            // A race may go one way whenever the machine is idle, and a speculation's never is.
            let steps = match serial.len() % 2 {
                0 => until_new_time_out(under_load(run)?, &serial[0]),
                _ => run()?,
            };
            serial.push(steps);
        }
    }

    fn serial(&mut self, script: &[Turn]) -> Result<Arm, Failure> {
        self.arm(script, Settings::default(), None, None, None)
    }

    fn arm(
        &mut self,
        script: &[Turn],
        settings: Settings,
        drafter: Option<Box<dyn Drafter>>,
        log: Option<&mut Unfinished>,
        export: Option<&Path>,
    ) -> Result<Arm, Failure> {
        let inbox = Inbox::default();
        let mut environment = self.provider.open(self.trajectory, inbox.mailbox())?;
        let mut actor = RecordedActor::new(script, self.decoys);
        (actor.rule, actor.results_matter) = (settings.lookahead_rule(), !self.provider.is_real());
        (actor.contention, actor.seed) = (self.timing.contention, self.seed);
        let mut watcher = Watcher {
            log,
            audits: self.provider.is_real(),
            events: Vec::new(),
            steps: Vec::new(),
            has_speculated: false,
        };
        let mut clock: Box<dyn Clock> = if self.timing.is_real {
            Box::new(RealClock::default())
        } else {
            Box::new(FastClock::default())
        };
        let session = Session {
            actor: &mut actor,
            environment: &mut *environment,
            drafter,
            clock: &mut *clock,
            observer: &mut watcher,
            inbox,
        };
        let (turns, elapsed) = session.run(settings)?;
        export.map_or(Ok(()), |to| environment.export(to))?;
        let turns = turns.into_iter().map(std::sync::Arc::unwrap_or_clone).collect();
        Ok(Arm {
            turns,
            seconds: elapsed.as_secs_f64(),
            events: watcher.events,
            steps: watcher.steps,
        })
    }
}

/// A time-out that our own load caused must not excuse one in the speculative arm.
fn until_new_time_out(mut steps: Vec<Step>, reference: &[Step]) -> Vec<Step> {
    let timed_out = |step: &Step| step.result.exit_code == Some(TIMED_OUT);
    let first =
        steps.iter().zip(reference).position(|(it, idle)| timed_out(it) && !timed_out(idle));
    steps.truncate(first.unwrap_or(steps.len()));
    steps
}

fn total_seconds(turns: &[Turn]) -> f64 {
    turns.iter().filter_map(|turn| turn.seconds).sum()
}

fn verdicts(arm: &Arm, judgements: Vec<Judgement>) -> impl Iterator<Item = Note> {
    let mut accepts = HashMap::new();
    for event in &arm.events {
        match event {
            Event::Accept { id, step, crossed, .. } => drop(accepts.insert(*step, (*id, crossed))),
            Event::Reject { id, .. } => accepts.retain(|_, accept| accept.0 != *id),
            _ => {}
        }
    }
    let start = State::default();
    let wrote = move |&step: &usize| {
        arm.steps[step].state.items
            != step.checked_sub(1).map_or(&start, |it| &arm.steps[it].state).items
    };
    let calls = arm.turns.iter().flat_map(|turn| turn.calls().map(|call| (call, turn.speaker)));
    calls.zip(judgements).enumerate().map(
        move |(step, ((call, caller), Judgement { verdict, evidence, .. }))| Note::Verdict {
            step,
            call: call.clone(),
            verdict,
            evidence,
            speculation: accepts.get(&step).map(|accept| accept.0),
            crossed_write: accepts.get(&step).is_some_and(|accept| accept.1.iter().any(&wrote)),
            by_user: caller != Speaker::Actor,
        },
    )
}

struct Watcher<'a> {
    log: Option<&'a mut Unfinished>,
    audits: bool,
    events: Vec<Event>,
    steps: Vec<Step>,
    has_speculated: bool,
}

impl Observer for Watcher<'_> {
    fn event(&mut self, event: Timed) -> Result<(), Failure> {
        let Some(log) = &mut self.log else { return Ok(()) };
        self.has_speculated |= matches!(event.event, Event::Speculate { .. });
        self.events.push(event.event.clone());
        log.log(Record::Engine(event))
    }

    fn step(
        &mut self,
        result: &Observation,
        environment: &mut dyn Environment,
    ) -> Result<(), Failure> {
        if self.audits {
            self.steps.push(Step {
                result: result.clone(),
                state: environment.state()?,
                follows_speculation: self.has_speculated,
            });
        }
        Ok(())
    }
}

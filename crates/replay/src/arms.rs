//! Runs one recording in both arms, and audits the speculative one.

use std::collections::HashMap;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use runahead_analysis::{Judgement, Note, Record, Step, audit};
use runahead_engine::{
    Clock, Drafter, Environment, Event, Failure, FastClock, Inbox, Observer, RealClock, Session,
    Settings, State, Timed,
};
use runahead_environments::Provider;
use runahead_trajectory::{Observation, ServedFrom, Speaker, Trajectory, Turn};

use crate::folder::Unfinished;
use crate::latency::{self, Speed};
use crate::reruns::Rerunner;
use crate::{Decoys, RecordedActor, Timing};

/// After a latency of this many seconds, a turn's writes are sure to fall in a new second.
const LONG_PAUSE: f64 = 1.05;

/// How long a rerun waits for the processes that its step has left, such as git's maintenance.
const SETTLING: Duration = Duration::from_secs(1);

pub(crate) struct Arms<'a> {
    pub(crate) trajectory: &'a Trajectory,
    pub(crate) provider: &'a mut dyn Provider,
    pub(crate) timing: &'a Timing,
    pub(crate) speed: Option<Speed>,
    pub(crate) decoys: &'a Decoys,
    pub(crate) seed: u64,
    pub(crate) keep_workspace: bool,
    /// A folder for the contents of the files that the audit compares, if anything is audited.
    pub(crate) copies: Option<&'a Path>,
}

/// How an arm differs from a plain serial run.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) settings: Settings,
    pub(crate) drafter: Option<Box<dyn Drafter>>,
    /// The state that it starts from, if it is a rerun of one step.
    pub(crate) start: Option<&'a Path>,
    pub(crate) log: Option<&'a mut Unfinished>,
    pub(crate) export: Option<&'a Path>,
}

/// What one arm did.
pub(crate) struct Arm {
    pub(crate) turns: Vec<Turn>,
    pub(crate) seconds: f64,
    pub(crate) events: Vec<Event>,
    pub(crate) steps: Vec<Step>,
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
        let speculative = self.arm(
            &script,
            Plan { settings, drafter, start: None, log: Some(run), export: workspace.as_deref() },
        )?;
        let serial = serial.map_or_else(|| self.serial(&script), Ok)?;
        if self.provider.is_real() {
            let mut reruns = Rerunner {
                arms: self,
                script: &script,
                speculative: &speculative.steps,
                serial: &serial.steps,
            };
            let judgements = audit(&speculative.steps, serial.steps.clone(), began, &mut reruns)?;
            verdicts(&speculative, judgements).try_for_each(|note| run.log(Record::Note(note)))?;
        }
        Ok(Outcome { script, serial, speculative })
    }

    pub(crate) fn serial(&mut self, script: &[Turn]) -> Result<Arm, Failure> {
        self.arm(script, Plan::default())
    }

    pub(crate) fn arm(&mut self, script: &[Turn], plan: Plan<'_>) -> Result<Arm, Failure> {
        let Plan { settings, drafter, start, log, export } = plan;
        let inbox = Inbox::default();
        let mut environment = self.provider.open(self.trajectory, inbox.mailbox())?;
        let copies = self.copies;
        if let Some(copies) = copies {
            // Later states are described against this one. Reading it also warms the caches.
            environment.state(copies)?;
            if let Some(start) = start {
                environment.restore(start)?;
                environment.state(copies)?;
                thread::sleep(environment.rest_needed());
            }
        }
        let mut actor = RecordedActor::new(script, self.decoys);
        (actor.rule, actor.results_matter) = (settings.lookahead_rule(), !self.provider.is_real());
        (actor.contention, actor.seed) = (self.timing.contention, self.seed);
        let mut watcher = Watcher {
            log,
            copies,
            is_rerun: start.is_some(),
            started: SystemTime::now(),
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
        let turns: Vec<Turn> = turns.into_iter().map(std::sync::Arc::unwrap_or_clone).collect();
        let calls = turns.iter().zip(script).flat_map(|(turn, recorded)| {
            let is_slow = recorded.seconds.is_some_and(|seconds| seconds >= LONG_PAUSE);
            turn.actions
                .iter()
                .enumerate()
                .map(move |(place, action)| (action, is_slow && place == 0))
        });
        for (step, (action, follows_pause)) in watcher.steps.iter_mut().zip(calls) {
            step.is_served = action.served_from == Some(ServedFrom::Speculation);
            step.follows_pause = follows_pause;
        }
        Ok(Arm {
            turns,
            seconds: elapsed.as_secs_f64(),
            events: watcher.events,
            steps: watcher.steps,
        })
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
    calls.zip(judgements).enumerate().map(move |(step, ((call, caller), judgement))| {
        Note::Verdict {
            step,
            call: call.clone(),
            judgement,
            speculation: accepts.get(&step).map(|accept| accept.0),
            crossed_write: accepts.get(&step).is_some_and(|accept| accept.1.iter().any(&wrote)),
            by_user: caller != Speaker::Actor,
        }
    })
}

struct Watcher<'a> {
    log: Option<&'a mut Unfinished>,
    /// It is `None` where nothing is audited.
    copies: Option<&'a Path>,
    is_rerun: bool,
    started: SystemTime,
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
        let Some(copies) = self.copies else { return Ok(()) };
        let ended = Instant::now();
        while self.is_rerun && ended.elapsed() < SETTLING && environment.has_background_work()? {
            thread::sleep(Duration::from_millis(10));
        }
        let step = Step::new(result.clone(), environment.state(copies)?, self.started);
        self.steps.push(Step { follows_speculation: self.has_speculated, ..step });
        Ok(())
    }
}

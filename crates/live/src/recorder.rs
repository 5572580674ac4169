//! Writes a live run's folder, and tells of the run as it goes.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::mpsc::Receiver;

use runahead_analysis::{
    Ending, Identity, Line, Measures, Note, Record, SerialTurn, Setup, Summary, Verdict,
};
use runahead_engine::{Environment, Event, Failure, Observer, Settings, SpeculationId, Timed};
use runahead_replay::RunFolder;
use runahead_trajectory::{Observation, ServedFrom, Trajectory};

pub struct Recorder {
    folder: RunFolder,
    id: String,
    verdicts: Receiver<Note>,
    pub(crate) past: Past,
}

/// What the events so far have shown.
#[derive(Default)]
pub(crate) struct Past {
    pub(crate) seconds: f64,
    pub(crate) highest_id: u64,
    /// How long each speculation has run. Those that run together divide the time, since they may
    /// have divided a core.
    speculations: HashMap<SpeculationId, f64>,
    running: HashSet<SpeculationId>,
    accepted: Option<SpeculationId>,
    /// By step: how long the call ran, early or not, and which.
    calls: HashMap<usize, (f64, ServedFrom)>,
}

impl Past {
    fn add(&mut self, Timed { at, event }: &Timed) {
        let share = (at - std::mem::replace(&mut self.seconds, *at)) / self.running.len() as f64;
        self.running.iter().for_each(|&id| *self.speculations.entry(id).or_default() += share);
        match *event {
            Event::Ask { request, .. } => self.highest_id = self.highest_id.max(request),
            Event::Speculate { id, .. } => {
                self.highest_id = self.highest_id.max(id);
                self.running.insert(id);
            }
            Event::Finish { id, .. } => _ = self.running.remove(&id),
            Event::Reject { id, .. } => {
                _ = (self.running.remove(&id), self.speculations.remove(&id))
            }
            Event::Accept { id, .. } => self.accepted = Some(id),
            Event::Serve { step, from, seconds, .. } => {
                let early = self.accepted.take().and_then(|id| self.speculations.remove(&id));
                self.calls.insert(step, (early.unwrap_or(seconds), from));
            }
            _ => {}
        }
    }
}

impl Recorder {
    pub fn new(folder: RunFolder, id: String, verdicts: Receiver<Note>) -> Self {
        Self { folder, id, verdicts, past: Past::default() }
    }

    /// Goes on with a folder's log, from before any ending that it has.
    pub(crate) fn resume(
        path: &Path,
        setup: Setup,
        id: String,
        verdicts: Receiver<Note>,
    ) -> Result<Self, Failure> {
        let mut past = Past::default();
        let folder = RunFolder::reopen(path, setup, |line| {
            if let Record::Engine(event) = &line.record {
                past.add(event);
            }
            !matches!(line.record, Record::Note(Note::End { .. } | Note::Serial { .. }))
        });
        past.running.clear();
        Ok(Self { folder: folder.map_err(Failure::new)?, id, verdicts, past })
    }

    /// Gives the calls their times, and completes the folder.
    pub fn finish(
        mut self,
        run: &mut Trajectory,
        ending: Ending,
        seconds: f64,
        settings: &Settings,
    ) -> Result<Summary, Failure> {
        self.log_verdicts()?;
        for (step, action) in run.turns.iter_mut().flat_map(|turn| &mut turn.actions).enumerate() {
            (action.tool_seconds, action.served_from) = self.past.calls.get(&step).copied().unzip();
        }
        let turns = Vec::from_iter(run.turns.iter().map(SerialTurn::from));
        let tool_seconds: f64 = turns.iter().flat_map(|turn| &turn.tool_seconds).sum();
        let measures = Measures {
            serial_seconds: tool_seconds + turns.iter().map(|turn| turn.seconds).sum::<f64>(),
            speculative_seconds: seconds,
            tool_seconds,
            serial_tokens: ending.tokens.turns + ending.tokens.compaction,
            speculative_tokens: ending.tokens.total(),
            ..Measures::of_lookahead(&run.turns, settings)
        };
        let (task, model) = (run.task.clone(), run.model.clone());
        let identity = Identity {
            source: "live".into(),
            task,
            model,
            ending: Some(ending),
            ..Identity::default()
        };
        self.folder.store(&self.id, run).map_err(Failure::new)?;
        self.log(Record::Note(Note::Serial { turns }))?;
        self.log(Record::Note(Note::End { identity: identity.into(), measures }))?;
        self.folder.finish().map_err(Failure::new)
    }

    fn log_verdicts(&mut self) -> Result<(), Failure> {
        while let Ok(note) = self.verdicts.try_recv() {
            if let Note::Verdict { step, judgement, .. } = &note
                && judgement.verdict == Verdict::FalseAccept
            {
                tracing::info!("FALSE ACCEPT at step {step}: {}", judgement.evidence);
            }
            self.log(Record::Note(note))?;
        }
        Ok(())
    }

    fn log(&mut self, record: Record) -> Result<(), Failure> {
        self.folder.append(&[Line { run: self.id.clone(), record }]).map_err(Failure::new)
    }
}

impl Observer for Recorder {
    fn event(&mut self, event: Timed) -> Result<(), Failure> {
        self.past.add(&event);
        match &event.event {
            Event::Confirm { turn, calls, .. } => tracing::info!("turn {turn}: {calls} calls"),
            Event::Serve { call, from, seconds, .. } => {
                let how = if *from == ServedFrom::Native { "ran" } else { "ran early" };
                tracing::info!("  {how}, waited {seconds:.2} s: {:.200}", call.to_string());
            }
            _ => {}
        }
        self.log(Record::Engine(event))?;
        self.log_verdicts()
    }

    fn step(&mut self, _: &Observation, _: &mut dyn Environment) -> Result<(), Failure> {
        Ok(())
    }
}

//! Records a run that has no serial arm, and estimates what that arm would have taken.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Duration;

use runahead_engine::{Event, Settings, SpeculationId, Timed};
use runahead_runtime::Failure;
use runahead_trajectory::{ServedFrom, Trajectory};

use crate::{
    Ending, Identity, Measures, Note, Record, RunFolder, SerialTurn, Setup, Summary, run_name,
};

/// A driver reports with this how a run of a real agent ended.
pub struct LiveEnd {
    /// The source is the name of the driver.
    pub source: &'static str,
    pub ending: Ending,
    pub seconds: f64,
    /// This estimates a serial run's time. The default is the sum of the turns and the calls.
    pub serial_seconds: Option<f64>,
}

impl RunFolder {
    /// Stores a live run's trajectory, and appends its last lines.
    pub fn end_run(
        &mut self,
        id: &str,
        run: &Trajectory,
        LiveEnd { source, ending, seconds, serial_seconds }: LiveEnd,
        settings: &Settings,
    ) -> Result<(), Failure> {
        let mut measures = Measures::of_serial_turns(&run.turns, settings);
        measures.serial_seconds = serial_seconds.unwrap_or(measures.serial_seconds);
        measures.speculative_seconds = seconds;
        measures.serial_tokens = ending.tokens.turns + ending.tokens.compaction;
        measures.speculative_tokens = ending.tokens.total();
        let identity = Identity { ending: Some(ending), ..Identity::of(run, source.into()) };
        self.store(id, run)?;
        let serial = SerialTurn::all(&run.turns, settings, true);
        self.append(id, Record::last_of_run(serial, identity, measures))
    }
}

/// A recorder writes the folder of a single live run, line by line as the run goes.
pub struct Recorder {
    folder: RunFolder,
    id: String,
    history: History,
}

/// The history holds what the recorder needs to remember of the events so far.
#[derive(Default)]
struct History {
    seconds: f64,
    highest_id: u64,
    /// This map gives the seconds for which each speculation has run. Speculations that run
    /// together divide the time between them, since they may have shared a core.
    speculations: HashMap<SpeculationId, f64>,
    running: HashSet<SpeculationId>,
    accepted: Option<SpeculationId>,
    /// This map gives, for each step, how long its call ran and whether it ran early.
    calls: HashMap<usize, (f64, ServedFrom)>,
}

impl History {
    fn add(&mut self, record: &Record) {
        let Record::Engine(Timed { at, event }) = record else { return };
        let share = (at - std::mem::replace(&mut self.seconds, *at)) / self.running.len() as f64;
        self.running.iter().for_each(|&id| *self.speculations.entry(id).or_default() += share);
        match *event {
            Event::Ask { request, .. } => self.highest_id = self.highest_id.max(request.0),
            Event::Speculate { id, .. } => {
                self.highest_id = self.highest_id.max(id.0);
                self.running.insert(id);
            }
            Event::Finish { id, .. } => _ = self.running.remove(&id),
            Event::Reject { id, .. } => {
                self.running.remove(&id);
                self.speculations.remove(&id);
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
    pub fn create(path: &Path, setup: Setup, run: &Trajectory) -> Result<Self, Failure> {
        let folder = RunFolder::create(path, setup)?;
        Ok(Self { folder, id: run_name(run), history: History::default() })
    }

    /// Continues a folder's log. If the run had ended, the lines that ended it are removed.
    pub fn resume(path: &Path, setup: Setup, run: &Trajectory) -> Result<Self, Failure> {
        let mut history = History::default();
        let folder = RunFolder::rewrite(path, setup, |line| {
            history.add(&line.record);
            let is_ending =
                matches!(line.record, Record::Note(Note::End { .. } | Note::Serial { .. }));
            Vec::from_iter((!is_ending).then_some(line))
        })?;
        history.running.clear();
        Ok(Self { folder, id: run_name(run), history })
    }

    /// Returns the time of the latest event.
    pub fn elapsed(&self) -> Duration {
        Duration::from_secs_f64(self.history.seconds)
    }

    /// Returns the highest number that a request or a speculation has had.
    pub fn highest_id(&self) -> u64 {
        self.history.highest_id
    }

    pub fn log(&mut self, record: Record) -> Result<(), Failure> {
        self.history.add(&record);
        self.folder.append(&self.id, [record])
    }

    /// Gives the calls their times, and completes the folder.
    pub fn finish(
        mut self,
        run: &mut Trajectory,
        end: LiveEnd,
        settings: &Settings,
    ) -> Result<Summary, Failure> {
        for (step, action) in run.turns.iter_mut().flat_map(|turn| &mut turn.actions).enumerate() {
            (action.tool_seconds, action.served_from) =
                self.history.calls.get(&step).copied().unzip();
        }
        self.folder.end_run(&self.id, run, end, settings)?;
        self.folder.finish()
    }
}

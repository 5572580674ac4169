//! The main job: every recording through both arms, into a run folder.

use runahead_analysis::{Identity, Note, Record, Setup, Shard, Summary};
use runahead_drafters::{Memory, Recipe};
use runahead_engine::{Failure, Settings, check_interrupt};
use runahead_environments::{Provider, without_secrets};
use runahead_trajectory::{Trajectory, Turn};

use crate::arms::{Arms, Outcome};
use crate::folder::Unfinished;
use crate::folds::{Folds, Replayed};
use crate::latency::{Scatter, Speed};
use crate::lesson::{Lesson, Lessons};
use crate::measures::{measure, serial_turns};
use crate::shards::ids_of;
use crate::{Corpus, FolderError, MacroSource, Recording, RunFolder, Split};

pub struct Replay {
    pub provider: Box<dyn Provider>,
    pub recipe: Recipe,
    pub macros: MacroSource,
    /// Each run learns from it, and is then added to it.
    pub memory: Option<Memory>,
    pub settings: Settings,
    pub timing: Timing,
    pub split: Split,
    pub shard: Shard,
    pub keep_workspace: bool,
}

#[derive(Debug, Clone)]
pub struct Timing {
    /// Wait out every latency instead of skipping it.
    pub is_real: bool,
    /// The latency of a turn for which the log has none.
    pub model_seconds: f64,
    pub contention: f64,
    /// Replay at this decoding speed instead of the recorded one.
    pub token_ms: Option<f64>,
}

impl Default for Timing {
    fn default() -> Self {
        Self { is_real: false, model_seconds: 5.0, contention: 0.0, token_ms: None }
    }
}

pub enum Progress<'a> {
    /// So many runs are to be replayed.
    Planned(usize),
    Started(&'a Recording),
    Failed(&'a Recording, &'a str),
}

/// A memory is learned from again whenever it has grown by this factor, which keeps the total
/// cost of training proportional to its size.
const GROWTH: f64 = 1.1;

impl Replay {
    /// `open` makes the run folder, once the settings are known to fit the corpus.
    pub fn run(
        mut self,
        corpus: &Corpus,
        setup: Setup,
        open: impl FnOnce(Setup) -> Result<RunFolder, FolderError>,
        mut report: impl FnMut(Progress<'_>),
    ) -> Result<Summary, Failure> {
        let split = std::mem::take(&mut self.split);
        let learns = !matches!((&self.recipe, &self.macros), (Recipe::None, MacroSource::None));
        let replayed = Replayed::new(corpus, &split, learns)?;
        let speed = self.speed(corpus)?;
        let latency_fit = speed.map(Speed::describe);
        let mut folder = open(Setup { latency_fit, ..setup }).map_err(Failure::new)?;
        // Every shard skips the same inputs, and one says so.
        for (path, cause) in corpus.skipped.iter().filter(|_| self.shard.index == 0) {
            folder.note_failure("", path, cause).map_err(Failure::new)?;
        }
        let (own, finished) = (ids_of(self.shard, &corpus.recordings), folder.finished_runs());
        let is_due =
            |(_, it): &(usize, &Recording)| own.contains(&it.id[..]) && !finished.contains(&it.id);
        let due = Vec::from_iter(corpus.recordings.iter().enumerate().filter(is_due));
        report(Progress::Planned(due.len()));
        let mut recordings = due.into_iter().peekable();
        while recordings.peek().is_some() {
            let remembered = self.memory.as_ref().map(|it| it.runs.clone()).unwrap_or_default();
            let folds = Folds::new(&split, &remembered, &replayed);
            let mut lessons = Lessons::new(
                &folds,
                self.recipe.clone(),
                self.macros.clone(),
                self.timing.clone(),
                speed,
            );
            for (number, recording) in recordings.by_ref() {
                check_interrupt()?;
                report(Progress::Started(recording));
                let trajectory = corpus.run(recording)?;
                let lesson = lessons
                    .for_run(&trajectory)
                    .map_err(|it| check_interrupt().err().unwrap_or(Failure::Failed(it)))?;
                // The arms take turns at going first, so that neither always finds the caches warmer.
                let serial_first = number % 2 == 0;
                // A run that fails is noted and passed over. A folder that fails ends the replay.
                let mut run = folder.begin(&recording.id).map_err(Failure::new)?;
                match self.replay_one(recording, trajectory, lesson, serial_first, &mut run) {
                    Ok(ran) => {
                        folder.adopt(run, &ran).map_err(Failure::new)?;
                        if let Some(memory) = &mut self.memory {
                            memory.remember(&recording.id, &ran).map_err(Failure::Failed)?;
                        }
                    }
                    Err(failure) => {
                        check_interrupt()?;
                        run.check_room().map_err(Failure::new)?;
                        let cause = failure.to_string();
                        report(Progress::Failed(recording, &cause));
                        folder
                            .note_failure(&recording.id, &recording.source, &cause)
                            .map_err(Failure::new)?;
                    }
                }
                if self
                    .memory
                    .as_ref()
                    .is_some_and(|it| it.runs.len() as f64 > remembered.len() as f64 * GROWTH)
                {
                    break;
                }
            }
        }
        folder.finish().map_err(Failure::new)
    }

    fn speed(&self, corpus: &Corpus) -> Result<Option<Speed>, Failure> {
        let Some(token_ms) = self.timing.token_ms else { return Ok(None) };
        let mut scatter = Scatter::default();
        for run in corpus.runs() {
            run?.actor_turns().for_each(|turn| scatter.add(turn));
        }
        Speed::fit(&scatter, token_ms).map(Some).map_err(Failure::Failed)
    }

    /// Returns the run as it went in the speculative arm.
    fn replay_one(
        &mut self,
        recording: &Recording,
        trajectory: Trajectory,
        Lesson { drafter, macros, decoys, speed, fold }: Lesson<'_>,
        serial_first: bool,
        run: &mut Unfinished,
    ) -> Result<Trajectory, Failure> {
        let mut settings = self.settings.clone();
        self.provider.adapt(&mut settings);
        settings.macros = macros.map(|library| library as _);
        let seed = blake3::hash(trajectory.task.as_bytes())
            .as_bytes()
            .first_chunk()
            .copied()
            .map_or(0, u64::from_le_bytes);
        let (provider, timing, keep_workspace) =
            (&mut *self.provider, &self.timing, self.keep_workspace);
        // In the run's own folder, what a killed replay leaves is cleared when it resumes.
        let folder = provider.is_real().then(|| tempfile::tempdir_in(run.path()));
        let folder = folder.transpose().map_err(Failure::new)?;
        let copies = folder.as_ref().map(|folder| folder.path());
        let mut arms = Arms {
            trajectory: &trajectory,
            provider,
            timing,
            speed,
            decoys,
            seed,
            keep_workspace,
            copies,
        };
        let outcome = arms.run(settings.clone(), drafter, serial_first, run)?;
        let identity = Identity {
            source: recording.source.display().to_string(),
            model: trajectory.model.clone(),
            domain: trajectory.domain.clone(),
            task: trajectory.task.clone(),
            trial: trajectory.trial,
            success: trajectory.success,
            fold,
            ending: None,
        };
        run.log(Record::Note(Note::Serial { turns: serial_turns(&outcome) }))?;
        run.log(Record::Note(Note::End {
            identity: identity.into(),
            measures: measure(&outcome, &settings, self.provider.is_real()),
        }))?;
        Ok(as_replayed(trajectory, outcome))
    }
}

/// The recording, with the results and the sources of the speculative arm, and no credentials.
fn as_replayed(trajectory: Trajectory, outcome: Outcome) -> Trajectory {
    let turns = outcome.script.into_iter().zip(outcome.speculative.turns);
    let turns = turns.map(|(recorded, ran)| Turn { actions: ran.actions, ..recorded }).collect();
    without_secrets(Trajectory { turns, ..trajectory })
}

//! The main job: every recording through both arms, into a run folder.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use runahead_analysis::{Identity, Note, Record, Summary};
use runahead_drafters::{Recipe, Trained};
use runahead_engine::{Failure, Settings, check_interrupt};
use runahead_environments::Provider;
use runahead_trajectory::{Trajectory, Turn};

use crate::arms::{Arms, Outcome};
use crate::folds::{Exclusion, Folds};
use crate::latency::{self, Speed};
use crate::measures::measure;
use crate::{Corpus, Decoys, Recording, RunFolder, Split};

pub struct Replay {
    pub provider: Box<dyn Provider>,
    pub recipe: Recipe,
    pub settings: Settings,
    pub timing: Timing,
    pub split: Split,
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
    Started(&'a Recording),
    Failed(&'a Recording, &'a str),
    Remark(String),
}

/// What a set of training runs has taught.
struct Lesson<'a> {
    trained: Trained,
    runs: Vec<&'a Trajectory>,
    /// By the model that they stand in for.
    decoys: HashMap<Option<String>, Decoys>,
}

impl Replay {
    /// `create` makes the run folder, once the settings are known to fit the corpus.
    pub fn run(
        mut self,
        corpus: &Corpus,
        create: impl FnOnce() -> Result<RunFolder, Failure>,
        mut report: impl FnMut(Progress<'_>),
    ) -> Result<Summary, Failure> {
        let split = std::mem::take(&mut self.split);
        let folds = Folds::new(&split, &corpus.recordings).map_err(Failure::Failed)?;
        let turns = corpus.recordings.iter().flat_map(|it| it.trajectory.actor_turns());
        let speed = self
            .timing
            .token_ms
            .map(|token_ms| Speed::fit(turns, token_ms))
            .transpose()
            .map_err(Failure::Failed)?;
        if let Some(Speed { fixed_seconds, recorded_token_ms, r_squared, .. }) = speed {
            report(Progress::Remark(format!(
                "recorded latency is about {fixed_seconds:.2} s + {recorded_token_ms:.1} ms a token (R² {r_squared:.2})"
            )));
        }
        let mut folder = create()?;
        corpus
            .skipped
            .iter()
            .try_for_each(|(path, cause)| folder.note_failure("", path, cause))
            .map_err(Failure::new)?;
        let mut lessons: HashMap<Exclusion, Lesson<'_>> = HashMap::new();
        for (number, recording) in corpus.recordings.iter().enumerate() {
            check_interrupt()?;
            report(Progress::Started(recording));
            let exclusion = folds.exclusion(&recording.trajectory);
            let fold = exclusion.fold;
            let lesson = match lessons.entry(exclusion) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let runs = folds.training(new.key());
                    let trained = self.recipe.train(&runs).map_err(Failure::Failed)?;
                    new.insert(Lesson { trained, runs, decoys: HashMap::new() })
                }
            };
            // The arms take turns at going first, so that neither always finds the caches warmer.
            match self.replay_one(recording, lesson, fold, speed, number % 2 == 0, &mut folder) {
                Err(Failure::Failed(cause)) => {
                    check_interrupt()?;
                    report(Progress::Failed(recording, &cause));
                    folder
                        .note_failure(&recording.id, &recording.source, &cause)
                        .map_err(Failure::new)?;
                }
                done => done?,
            }
        }
        folder.finish().map_err(Failure::new)
    }

    fn replay_one(
        &mut self,
        recording: &Recording,
        lesson: &mut Lesson<'_>,
        fold: Option<usize>,
        speed: Option<Speed>,
        serial_first: bool,
        folder: &mut RunFolder,
    ) -> Result<(), Failure> {
        let (trajectory, timing) = (&recording.trajectory, &self.timing);
        let decoys = lesson.decoys.entry(trajectory.model.clone()).or_insert_with(|| {
            // Models differ in speed, and a wrong lookahead must be no quicker than a right one.
            let has_same_model = lesson.runs.iter().any(|it| it.model == trajectory.model);
            let runs =
                lesson.runs.iter().filter(|it| it.model == trajectory.model || !has_same_model);
            Decoys::new(
                &runs
                    .flat_map(|it| latency::timed_turns(it, &[], timing, speed))
                    .collect::<Vec<_>>(),
            )
        });
        let mut settings = self.settings.clone();
        self.provider.adapt(&mut settings);
        settings.macros = lesson.trained.macros();
        let seed = blake3::hash(trajectory.task.as_bytes())
            .as_bytes()
            .first_chunk()
            .copied()
            .map_or(0, u64::from_le_bytes);
        let mut arms = Arms {
            trajectory,
            provider: &mut *self.provider,
            timing,
            speed,
            decoys,
            seed,
            keep_workspace: self.keep_workspace,
        };
        let mut draft = folder.draft(&recording.id).map_err(Failure::new)?;
        let drafter = lesson.trained.drafter(trajectory).map_err(Failure::Failed)?;
        let outcome = arms.run(settings.clone(), drafter, serial_first, &mut draft)?;
        let identity = Identity {
            source: recording.source.display().to_string(),
            model: trajectory.model.clone(),
            domain: trajectory.domain.clone(),
            task: trajectory.task.clone(),
            trial: trajectory.trial,
            success: trajectory.success,
            fold,
        };
        draft.log(Record::Note(Note::End {
            identity: identity.into(),
            measures: measure(&outcome, &settings),
        }))?;
        folder.adopt(draft, &as_replayed(trajectory, outcome)).map_err(Failure::new)
    }
}

/// The recording, with the results and the sources of the speculative arm.
fn as_replayed(trajectory: &Trajectory, outcome: Outcome) -> Trajectory {
    let turns = outcome.script.into_iter().zip(outcome.speculative.turns);
    let turns = turns.map(|(recorded, ran)| Turn { actions: ran.actions, ..recorded }).collect();
    Trajectory { turns, ..trajectory.clone() }
}

//! Describes which drafter to use, and trains it.

use std::sync::Arc;

use runahead_macros::Library;
use runahead_runtime::{Drafter, Failure, Interrupt};
use runahead_trajectory::Trajectory;

use crate::chains::Chains;
use crate::learned::{Learned, Model};
use crate::outside::{Outside, Program};
use crate::{Oracle, Script, Source, TrainingRun};

/// Makes the drafter for one run. Only the oracle may read that run's turns.
pub type MakeDrafter = Box<dyn Fn(&Trajectory) -> Box<dyn Drafter> + Send + Sync>;

/// Learns from training runs.
pub type Train = dyn Fn(&[TrainingRun<'_>]) -> MakeDrafter + Send + Sync;

/// A drafter that has yet to be trained, and the macros that it proposes too.
#[derive(Clone)]
pub struct Recipe {
    pub drafter: Option<DrafterKind>,
    pub macros: Option<MacroSource>,
}

#[derive(Clone)]
pub enum DrafterKind {
    Oracle,
    Scripted(Script),
    /// The drafter ranks the proposals of these sources together.
    Learned(Vec<Source>),
    /// This shell command starts a program that speaks the drafter protocol.
    Command(String),
    Custom(Arc<Train>),
}

#[derive(Clone)]
pub enum MacroSource {
    /// The macros are mined from the training runs.
    Mined,
    Given(Arc<Library>),
}

/// A recipe that has learned from its training runs.
pub struct Trained {
    make: Option<MakeDrafter>,
    pub macros: Option<Arc<Library>>,
}

impl Source {
    /// These sources make up the drafter that is called `memory`.
    pub const MEMORY: [Self; 3] = [Self::Transitions, Self::Episodes, Self::Suppression];
}

impl Recipe {
    /// Returns the recipe of a learned drafter without macros.
    pub fn learned(sources: &[Source]) -> Self {
        Self { drafter: Some(DrafterKind::Learned(sources.into())), macros: None }
    }

    /// Returns whether nothing is guessed at all.
    pub fn is_empty(&self) -> bool {
        self.drafter.is_none() && self.macros.is_none()
    }

    /// Trains on runs, and treats each task as a group of its own.
    pub fn train_by_task<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a Trajectory>,
        interrupt: &Interrupt,
    ) -> Result<Trained, Failure> {
        let grouped =
            |trajectory: &'a Trajectory| TrainingRun { trajectory, group: trajectory.task.clone() };
        self.train(&Vec::from_iter(runs.into_iter().map(grouped)), interrupt)
    }

    /// Trains the drafter and mines the macros. Only a drafter program can fail to train.
    pub fn train(
        &self,
        runs: &[TrainingRun<'_>],
        interrupt: &Interrupt,
    ) -> Result<Trained, Failure> {
        let make = self.drafter.clone().map(|kind| -> Result<MakeDrafter, Failure> {
            Ok(match kind {
                DrafterKind::Oracle => Box::new(|run| Box::new(Oracle::new(run))),
                DrafterKind::Scripted(script) => Box::new(move |_| Box::new(script.clone())),
                DrafterKind::Learned(sources) => {
                    let model = Arc::new(Model::train(runs, &sources));
                    Box::new(move |run| Box::new(Learned::new(model.clone(), run.model.as_deref())))
                }
                DrafterKind::Command(command) => {
                    let program = Arc::new(Program::train(&command, runs, interrupt)?);
                    Box::new(move |run| {
                        Box::new(Outside::new(program.clone(), run.model.as_deref()))
                    })
                }
                DrafterKind::Custom(train) => train(runs),
            })
        });
        let macros = self.macros.clone().map(|source| match source {
            MacroSource::Mined => Library::mine(runs.iter().map(|run| run.trajectory)).into(),
            MacroSource::Given(library) => library,
        });
        Ok(Trained { make: make.transpose()?, macros })
    }
}

impl Trained {
    /// Makes the drafter for one run, if anything is guessed at all.
    pub fn drafter(&self, run: &Trajectory) -> Option<Box<dyn Drafter>> {
        self.drafter_with(run, self.macros.clone())
    }

    /// Makes a drafter that proposes the chains of these macros, in place of the trained ones.
    pub fn drafter_with(
        &self,
        run: &Trajectory,
        macros: Option<Arc<Library>>,
    ) -> Option<Box<dyn Drafter>> {
        let drafter = self.make.as_ref().map(|make| make(run));
        let Some(library) = macros else { return drafter };
        Some(Box::new(Chains::new(library, Vec::from_iter(drafter))))
    }
}

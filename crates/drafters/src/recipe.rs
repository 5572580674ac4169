//! Which drafter to use, before and after it has seen the training runs.

use std::collections::HashMap;
use std::sync::Arc;

use runahead_engine::Drafter;
use runahead_macros::Library;
use runahead_trajectory::Trajectory;

use crate::chains::Chains;
use crate::learned::{Learned, Model};
use crate::oracle::Oracle;
use crate::outside::{Outside, Program};
use crate::scripted::Scripted;
use crate::{Script, Source, TrainingRun};

#[derive(Clone)]
#[non_exhaustive]
pub enum Recipe {
    None,
    Oracle,
    /// One script for every run.
    Scripted(Script),
    /// A script for each task.
    ScriptedByTask(HashMap<String, Script>),
    /// The ranked combination of these sources.
    Learned(Vec<Source>),
    /// A shell command that speaks the drafter protocol.
    Command(String),
}

pub struct Trained(Kind);

enum Kind {
    Untrained(Recipe),
    Learned(Arc<Model>),
    Outside(Arc<Program>),
}

impl Recipe {
    pub fn train(&self, runs: &[TrainingRun<'_>]) -> Result<Trained, String> {
        Ok(Trained(match self {
            Self::Learned(sources) => Kind::Learned(Model::train(runs, sources).into()),
            Self::Command(command) => Kind::Outside(Program::train(command, runs)?.into()),
            other => Kind::Untrained(other.clone()),
        }))
    }
}

impl Trained {
    /// A drafter for one run, which also proposes the chains of `macros`. Only the oracle is shown
    /// the recording's turns.
    pub fn drafter(
        &self,
        recording: &Trajectory,
        macros: Option<Arc<Library>>,
    ) -> Option<Box<dyn Drafter>> {
        let actor = recording.model.as_deref();
        let drafter: Option<Box<dyn Drafter>> = match &self.0 {
            Kind::Learned(model) => Some(Box::new(Learned::new(model.clone(), actor))),
            Kind::Outside(program) => Some(Box::new(Outside::new(program.clone(), actor))),
            Kind::Untrained(Recipe::Oracle) => Some(Box::new(Oracle::new(recording))),
            Kind::Untrained(Recipe::Scripted(script)) => Some(Box::new(Scripted::new(script))),
            Kind::Untrained(Recipe::ScriptedByTask(scripts)) => {
                scripts.get(&recording.task).map(|it| Box::new(Scripted::new(it)) as _)
            }
            Kind::Untrained(_) => None,
        };
        match macros {
            Some(library) => Some(Box::new(Chains::new(library, drafter))),
            None => drafter,
        }
    }
}

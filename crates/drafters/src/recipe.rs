//! Which drafter to use, before and after it has seen the training runs.

use std::collections::HashMap;
use std::sync::Arc;

use runahead_engine::{Drafter, Macros};
use runahead_trajectory::Trajectory;

use crate::Script;
use crate::oracle::Oracle;
use crate::scripted::Scripted;

#[derive(Clone)]
#[non_exhaustive]
pub enum Recipe {
    None,
    Oracle,
    /// One script for every run.
    Scripted(Script),
    /// A script for each task.
    ScriptedByTask(HashMap<String, Script>),
}

pub struct Trained {
    recipe: Recipe,
}

impl Recipe {
    pub fn train(&self, _runs: &[&Trajectory]) -> Result<Trained, String> {
        Ok(Trained { recipe: self.clone() })
    }
}

impl Trained {
    /// A drafter for one run. Only the oracle looks at the recording's turns.
    pub fn drafter(&self, recording: &Trajectory) -> Result<Option<Box<dyn Drafter>>, String> {
        Ok(match &self.recipe {
            Recipe::None => None,
            Recipe::Oracle => Some(Box::new(Oracle::new(recording))),
            Recipe::Scripted(script) => Some(Box::new(Scripted::new(script))),
            Recipe::ScriptedByTask(scripts) => {
                scripts.get(&recording.task).map(|it| Box::new(Scripted::new(it)) as _)
            }
        })
    }

    pub fn macros(&self) -> Option<Arc<dyn Macros>> {
        None
    }
}

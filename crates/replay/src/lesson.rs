//! What each replayed run is given from training: a drafter, macros, and decoys at the speed of the replay.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use runahead_drafters::{Recipe, Trained};
use runahead_engine::Drafter;
use runahead_macros::Library;
use runahead_trajectory::Trajectory;

use crate::folds::{Exclusion, Folds};
use crate::latency::{self, Speed};
use crate::{Decoys, Timing};

#[derive(Clone, Default)]
pub enum MacroSource {
    #[default]
    None,
    /// From each run's training runs.
    Mined,
    Given(Arc<Library>),
}

pub(crate) struct Lesson<'a> {
    pub(crate) drafter: Option<Box<dyn Drafter>>,
    pub(crate) macros: Option<Arc<Library>>,
    pub(crate) decoys: &'a Decoys,
    pub(crate) speed: Option<Speed>,
    pub(crate) fold: Option<usize>,
}

/// Trains once for all the runs that may learn from the same runs.
pub(crate) struct Lessons<'a> {
    folds: &'a Folds<'a>,
    recipe: Recipe,
    macros: MacroSource,
    timing: Timing,
    speed: Option<Speed>,
    taught: HashMap<Exclusion, Taught<'a>>,
}

struct Taught<'a> {
    runs: Vec<&'a Trajectory>,
    trained: Trained,
    mined: Option<Arc<Library>>,
    /// By the model that they stand in for.
    decoys: HashMap<Option<String>, Decoys>,
}

impl<'a> Lessons<'a> {
    pub(crate) fn new(
        folds: &'a Folds<'a>,
        recipe: Recipe,
        macros: MacroSource,
        timing: Timing,
        speed: Option<Speed>,
    ) -> Self {
        Self { folds, recipe, macros, timing, speed, taught: HashMap::new() }
    }

    pub(crate) fn for_run(&mut self, trajectory: &Trajectory) -> Result<Lesson<'_>, String> {
        let exclusion = self.folds.exclusion(trajectory);
        // What was trained without one group serves only that group's runs, and would pile up.
        self.taught.retain(|kept, _| kept.group.is_none() || *kept == exclusion);
        let fold = exclusion.fold;
        let taught = match self.taught.entry(exclusion) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let training = self.folds.training(new.key());
                let runs: Vec<_> = training.iter().map(|run| run.trajectory).collect();
                let mined = matches!(self.macros, MacroSource::Mined)
                    .then(|| Library::mine(runs.iter().copied()).into());
                new.insert(Taught {
                    runs,
                    trained: self.recipe.train(&training)?,
                    mined,
                    decoys: HashMap::new(),
                })
            }
        };
        let macros = match &self.macros {
            MacroSource::Given(library) => {
                let own = self.folds.group(&trajectory.task);
                Some(library.without(|task| self.folds.group(task) == own).into())
            }
            _ => taught.mined.clone(),
        };
        let decoys = taught.decoys.entry(trajectory.model.clone()).or_insert_with(|| {
            // Models differ in speed, and a wrong lookahead must be no quicker than a right one.
            let has_same_model = taught.runs.iter().any(|it| it.model == trajectory.model);
            let runs =
                taught.runs.iter().filter(|it| it.model == trajectory.model || !has_same_model);
            Decoys::new(&Vec::from_iter(
                runs.flat_map(|it| latency::timed_turns(it, &[], &self.timing, self.speed)),
            ))
        });
        Ok(Lesson {
            drafter: taught.trained.drafter(trajectory, macros.clone()),
            macros,
            decoys,
            speed: self.speed,
            fold,
        })
    }
}

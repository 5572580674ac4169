//! Learns which commands of a project are slow, and adds those to a drafter's guesses.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use runahead_engine::{Draft, DraftTurn, QUICK_CALL_SECONDS};
use runahead_runtime::{DraftRequest, Drafter, Failure, lock};
use runahead_trajectory::{Activity, Call, Turn, Warn};

use crate::agent::EDIT;
use crate::command::Command;
use crate::guesses::Guesses;
use crate::project::Project;

/// This many commands are proposed. The engine passes over those that have met a barrier.
const PROPOSED: usize = 8;

/// A quicker line is guessed whole, since serving a part of it costs a few milliseconds more.
const LEAST_SECONDS_TO_SPLIT: f64 = 0.5;

const MOST_SPLIT_LINES: usize = 64;

/// What the service has learned, which the host adds to and the drafter reads.
pub(crate) struct Learned {
    pub(crate) project: Project,
    /// The project's file, unless it could not be read or written.
    file: Option<PathBuf>,
    /// The file has existed, so that its absence means that the user has cleared it.
    is_stored: bool,
    /// The latest slow lines whose only part is guessed in their place.
    split_lines: Vec<Call>,
}

impl Learned {
    pub(crate) fn open(workspace: &Path, warn: Warn<'_>) -> Self {
        let (project, file) = match Project::open(workspace) {
            Ok((project, file)) => (project, Some(file)),
            Err(failure) => {
                warn(not_remembered(&failure));
                (Project::empty(workspace), None)
            }
        };
        let is_stored = file.as_ref().is_some_and(|file| file.exists());
        Self { project, file, is_stored, split_lines: Vec::new() }
    }

    /// Learns from a command that has ended, and returns its parts if it was a slow line. A command
    /// that was served early took no time, but is as slow as before.
    pub(crate) fn note(&mut self, command: &Command, seconds: f64, warn: Warn<'_>) -> Vec<Command> {
        let was_slow = self.project.find(&command.call).is_some();
        if command.caller.is_none() || (seconds <= QUICK_CALL_SECONDS && !was_slow) {
            return Vec::new();
        }
        let is_split = seconds >= LEAST_SECONDS_TO_SPLIT;
        let parts = if is_split { command.parts(&self.project.workspace) } else { Vec::new() };
        let parts = Vec::from_iter(parts.into_iter().filter(|part| part.call != command.call));
        let mut units = Vec::from_iter(parts.iter().map(|part| (part, 1.0 / parts.len() as f64)));
        self.split_lines.retain(|line| *line != command.call);
        if parts.len() == 1 {
            self.split_lines.insert(0, command.call.clone());
            self.split_lines.truncate(MOST_SPLIT_LINES);
        } else {
            // Parts that build on each other can be served early only together.
            units.push((command, 1.0));
        }
        units.retain(|(unit, _)| !Activity::of(&unit.call).waits);
        if !units.is_empty() {
            self.store(&units, seconds, warn);
        }
        parts
    }

    fn forget_if_cleared(&mut self) {
        if self.is_stored && self.file.as_ref().is_some_and(|file| !file.exists()) {
            (self.project.commands, self.is_stored) = (Vec::new(), false);
        }
    }

    fn store(&mut self, units: &[(&Command, f64)], seconds: f64, warn: Warn<'_>) {
        self.forget_if_cleared();
        self.project.learn(units, seconds);
        if let Some(Err(failure)) = self.file.as_ref().map(|file| self.project.write(file)) {
            warn(not_remembered(&failure));
            self.file = None;
        }
        self.is_stored = true;
    }
}

fn not_remembered(failure: &Failure) -> String {
    format!("{failure}; this project's slow commands will not be remembered")
}

pub(crate) struct SlowCommands {
    drafter: Box<dyn Drafter>,
    learned: Arc<Mutex<Learned>>,
    guesses: Arc<Mutex<Guesses>>,
    /// Whether the agent's last turn was an edit, or `None` before its first turn.
    follows_edit: Option<bool>,
}

impl SlowCommands {
    pub(crate) fn new(
        drafter: Box<dyn Drafter>,
        learned: Arc<Mutex<Learned>>,
        guesses: Arc<Mutex<Guesses>>,
    ) -> Self {
        Self { drafter, learned, guesses, follows_edit: None }
    }
}

impl Drafter for SlowCommands {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let is_edit = turn.calls().any(|call| call.name() == EDIT);
        // A long row of edits would push the commands out of the drafter's sight.
        if !(self.follows_edit.replace(is_edit) == Some(true) && is_edit) {
            self.drafter.commit(turn);
        }
    }

    fn draft(&mut self, request: &DraftRequest) -> Vec<Draft> {
        // Past the budget for wasted time, only the best guess is made. Past twice that, none is.
        let share_of_budget = lock(&self.guesses).share_of_budget();
        let (proposed, mut drafts) = match share_of_budget {
            ..1.0 => (PROPOSED, self.drafter.draft(request)),
            1.0..2.0 => (1, Vec::new()),
            _ => return Vec::new(),
        };
        let mut learned = lock(&self.learned);
        learned.forget_if_cleared();
        let Learned { project, split_lines, .. } = &*learned;
        for draft in &mut drafts {
            // An agent does not run a slow command twice without an edit between.
            let mut earlier = Vec::from_iter(request.ahead().iter().flat_map(|turn| turn.calls()));
            let wanted = draft.turns.iter().take_while(|turn| {
                let is_wanted = turn.calls.iter().all(|call| {
                    let is_repeat = earlier.contains(&call) && project.find(call).is_some();
                    call.name() == "bash" && !is_repeat && !split_lines.contains(call)
                });
                earlier.extend(&turn.calls);
                is_wanted
            });
            let length = wanted.count();
            draft.turns.truncate(length);
        }
        drafts.retain(|draft| !draft.turns.is_empty());
        if request.ahead().is_empty() && self.follows_edit.is_some() {
            drafts.extend(project.commands.iter().take(proposed).map(|slow| {
                let mut turn =
                    DraftTurn::new(vec![project.call_of(slow)], slow.chance.clamp(0.0, 1.0));
                turn.seconds = Some(slow.seconds);
                Draft::new(vec![turn])
            }));
        }
        drafts
    }
}

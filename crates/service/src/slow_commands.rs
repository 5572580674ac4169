//! Learns which commands of a project are slow, and adds those to a drafter's guesses.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use runahead_bash::{from_workspace, only_reads};
use runahead_drafters::{ProjectCommand, SlowCommand};
use runahead_engine::{Draft, QUICK_CALL_SECONDS, When};
use runahead_runtime::{DraftRequest, Drafter, Failure, lock};
use runahead_trajectory::{Activity, Call, Turn, Warn};

use crate::agent::EDIT;
use crate::command::{self, Command};
use crate::project::{Project, Start};

/// A quicker line is guessed whole, since serving a part of it costs a few milliseconds more.
const LEAST_SECONDS_TO_SPLIT: f64 = 0.5;

const MOST_SPLIT_LINES: usize = 64;

/// What the service has learned, which the host adds to and the drafter reads.
pub(crate) struct Learned {
    workspace: PathBuf,
    project: Project,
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
        Self { workspace: workspace.into(), project, file, is_stored, split_lines: Vec::new() }
    }

    pub(crate) fn find(&self, call: &Call) -> Option<&SlowCommand<Start>> {
        self.project.slow.find(&self.in_project(call))
    }

    fn in_project(&self, call: &Call) -> ProjectCommand {
        let directory = from_workspace(command::directory(call, &self.workspace), &self.workspace);
        ProjectCommand { command: command::text(call).into(), directory }
    }

    /// Learns from a command that has ended, and returns its parts if it was a slow line. A command
    /// that was served early took no time, but is as slow as before.
    pub(crate) fn note(&mut self, command: &Command, seconds: f64, warn: Warn<'_>) -> Vec<Command> {
        let was_slow = self.find(&command.call).is_some();
        if command.caller.is_none() || (seconds <= QUICK_CALL_SECONDS && !was_slow) {
            return Vec::new();
        }
        let is_split = seconds >= LEAST_SECONDS_TO_SPLIT;
        let parts = if is_split { command.parts(&self.workspace) } else { Vec::new() };
        let is_slow_part =
            |part: &Command| part.call != command.call && !only_reads(command::text(&part.call));
        let parts = Vec::from_iter(parts.into_iter().filter(is_slow_part));
        let mut units =
            Vec::from_iter(parts.iter().map(|part| (part, seconds / parts.len() as f64)));
        self.split_lines.retain(|line| *line != command.call);
        if parts.len() == 1 {
            self.split_lines.insert(0, command.call.clone());
            self.split_lines.truncate(MOST_SPLIT_LINES);
        } else {
            // Parts that build on each other can be served early only together.
            units.push((command, seconds));
        }
        units.retain(|(unit, _)| !Activity::of(&unit.call).waits);
        if !units.is_empty() {
            self.store(&units, warn);
        }
        parts
    }

    fn forget_if_cleared(&mut self) {
        if self.is_stored && self.file.as_ref().is_some_and(|file| !file.exists()) {
            (self.project.slow, self.is_stored) = Default::default();
        }
    }

    fn store(&mut self, units: &[(&Command, f64)], warn: Warn<'_>) {
        self.forget_if_cleared();
        let describe = |&(unit, seconds): &(&Command, f64)| {
            Some((self.in_project(&unit.call), seconds, Start::of(unit.caller.as_ref()?)))
        };
        self.project.slow.learn(units.iter().filter_map(describe).collect());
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
    /// Whether the agent's last turn was an edit, or `None` before its first turn.
    follows_edit: Option<bool>,
}

impl SlowCommands {
    pub(crate) fn new(drafter: Box<dyn Drafter>, learned: Arc<Mutex<Learned>>) -> Self {
        Self { drafter, learned, follows_edit: None }
    }
}

impl Drafter for SlowCommands {
    fn commit(&mut self, turn: &Arc<Turn>) {
        let is_edit = turn.calls().any(|call| call.name() == EDIT);
        if is_edit {
            lock(&self.learned).project.slow.note_edit();
        }
        // A long row of edits would push the commands out of the drafter's sight.
        if !(self.follows_edit.replace(is_edit) == Some(true) && is_edit) {
            self.drafter.commit(turn);
        }
    }

    fn draft(&mut self, request: &DraftRequest) -> Vec<Draft> {
        let mut drafts = self.drafter.draft(request);
        let learned = lock(&self.learned);
        for draft in &mut drafts {
            // An agent does not run a slow command twice without an edit between.
            let mut earlier = Vec::from_iter(request.ahead().iter().flat_map(|turn| turn.calls()));
            let wanted = draft.turns.iter().take_while(|turn| {
                let is_wanted = turn.calls.iter().all(|call| {
                    let is_repeat = earlier.contains(&call) && learned.find(call).is_some();
                    call.name() == "bash" && !is_repeat && !learned.split_lines.contains(call)
                });
                earlier.extend(&turn.calls);
                is_wanted
            });
            let length = wanted.count();
            draft.turns.truncate(length);
        }
        drafts.retain(|draft| !draft.turns.is_empty());
        drafts
    }

    fn draft_beside_actor(&mut self, request: &DraftRequest) {
        let mut learned = lock(&self.learned);
        learned.forget_if_cleared();
        let Learned { workspace, project, .. } = &*learned;
        let call_of = |what: &ProjectCommand| {
            command::call(&what.command, &workspace.join(&what.directory), workspace)
        };
        let mut drafts = project.slow.drafts(self.follows_edit.is_some(), call_of);
        // An empty chain withdraws the standing guesses, if the project has been cleared.
        let mut nothing = Draft::new(Vec::new());
        nothing.when = When::Soon;
        drafts.push(nothing);
        request.offer(drafts);
    }
}

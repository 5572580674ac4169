//! Shell commands in a contained workspace, run early on traced overlays.

mod diagnosis;
mod setup;
mod tools;

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use runahead_engine::{
    Environment, Failure, Finished, Input, Item, Mailbox, Miss, Settings, SpeculationId, State,
    Verified,
};
use runahead_sandbox::{self as sandbox, Event, Output, Sandbox};
use runahead_trajectory::{Action, Call, Observation, Remembers, Speaker, Trajectory};

use crate::Provider;
pub use diagnosis::{Diagnosis, diagnose};
pub use setup::{Shell, Workspaces};
use tools::Fault;

impl Provider for Shell {
    fn open(
        &mut self,
        trajectory: &Trajectory,
        mailbox: Mailbox,
    ) -> Result<Box<dyn Environment>, Failure> {
        check_tools(trajectory)?;
        let reports = mailbox.clone();
        let sandbox =
            Sandbox::start(self.config(trajectory)?, move |event| report(&reports, event));
        let sandbox = sandbox
            .map_err(|error| Failure::new(format!("{error} (`runahead doctor` may help)")))?;
        // The first survey is what later ones are compared with. It also warms the caches.
        if !matches!(self.workspaces, Workspaces::InPlace(_)) {
            sandbox.survey().map_err(Failure::new)?;
        }
        Ok(Box::new(Workspace {
            sandbox,
            mailbox,
            remembers: trajectory.shell.remembers,
            verified: None,
            newest_write: None,
            may_have_processes: false,
        }))
    }

    fn adapt(&self, settings: &mut Settings) {
        settings.tracks_dependencies = true;
    }
}

/// Fails with all that a recording needs and the shell environment lacks.
pub fn check_tools(trajectory: &Trajectory) -> Result<(), Failure> {
    let need = |Action { call, result, .. }: &Action| {
        let need = match tools::script(call, Remembers::Nothing) {
            Err(Fault::Needs(need)) => need,
            // OpenHands says so of a command that it has left running.
            _ if result.as_ref()?.exit_code == Some(-1) => tools::TERMINAL,
            _ => return None,
        };
        Some(format!("{need} for {:?}", call.name()))
    };
    let needs = trajectory.turns.iter().flat_map(|turn| &turn.actions).filter_map(need);
    match &Vec::from_iter(BTreeSet::from_iter(needs))[..] {
        [] => Ok(()),
        needs => Err(Failure::new(format!(
            "it needs {}, which --env shell cannot reproduce; use --env recorded",
            needs.join(", ")
        ))),
    }
}

struct Workspace {
    sandbox: Sandbox,
    remembers: Remembers,
    mailbox: Mailbox,
    verified: Option<sandbox::Verified>,
    /// In whole seconds since 1970.
    newest_write: Option<u64>,
    may_have_processes: bool,
}

impl Environment for Workspace {
    fn run(&mut self, call: &Call, _: Speaker, is_early: bool) -> Result<(), Failure> {
        let command = match tools::script(call, self.remembers) {
            Ok(command) => command,
            Err(fault) => {
                let content = format!("{}: {fault}\n", call.name()).into();
                self.mailbox.send(Input::Ran(Observation { content, exit_code: Some(2) }));
                return Ok(());
            }
        };
        self.may_have_processes = true;
        self.sandbox.run(&command, is_early).map_err(Failure::new)
    }

    fn speculate(
        &mut self,
        id: SpeculationId,
        call: &Call,
        parents: &[SpeculationId],
    ) -> Result<(), Failure> {
        match tools::script(call, self.remembers) {
            Ok(command) => self.sandbox.speculate(id, &command, parents).map_err(Failure::new),
            Err(fault) => {
                let miss = Miss::lasting("barrier", fault.to_string());
                self.mailbox.send(Input::Speculated(id, Err(miss)));
                Ok(())
            }
        }
    }

    fn favour(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.sandbox.favour(id).map_err(Failure::new)
    }

    fn promote(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.sandbox.promote(id).map_err(Failure::new)
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.sandbox.discard(id).map_err(Failure::new)
    }

    fn validate(
        &mut self,
        id: SpeculationId,
        to_commit: bool,
    ) -> Result<Result<(), Miss>, Failure> {
        let outcome = match to_commit {
            true => {
                self.sandbox.verify(id).map(|outcome| outcome.map(|it| self.verified = Some(it)))
            }
            false => self.sandbox.check(id),
        };
        Ok(outcome.map_err(Failure::new)?.map_err(engine_miss))
    }

    fn commit(&mut self, _: Verified, is_early: bool) -> Result<Result<(), Miss>, Failure> {
        let verified = self.verified.take().expect("the engine commits what it has just validated");
        Ok(self.sandbox.commit(verified, is_early).map_err(Failure::new)?.map_err(engine_miss))
    }

    fn has_background_work(&mut self) -> Result<bool, Failure> {
        self.may_have_processes =
            self.may_have_processes && self.sandbox.has_processes().map_err(Failure::new)?;
        Ok(self.may_have_processes)
    }

    /// Two turns that write must not fall in one real second: Python would run stale bytecode.
    fn rest_needed(&self) -> Duration {
        // File stamps trail the clock by up to a tick.
        let next_second = self
            .newest_write
            .map(|second| UNIX_EPOCH + Duration::from_millis(second * 1000 + 1011));
        next_second.and_then(|it| it.duration_since(SystemTime::now()).ok()).unwrap_or_default()
    }

    fn state(&mut self) -> Result<State, Failure> {
        let is_in_flux = self.has_background_work()?;
        let survey = self.sandbox.survey().map_err(Failure::new)?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        // No cache is keyed by the second of a directory or of bytecode, so those need no wait.
        let files = survey.changed.iter().filter(|(path, _)| !path.ends_with(".pyc"));
        let files =
            files.filter_map(|(_, entry)| entry.as_ref()).filter(|entry| !entry.is_directory);
        let stamps = files.filter_map(|entry| entry.modified);
        let seconds = stamps.filter_map(|stamp| u64::try_from(stamp / 1_000_000_000).ok());
        self.newest_write = seconds.filter(|&second| second <= now).max();
        let item = |entry: sandbox::Entry| Item {
            attributes: entry.attributes,
            content: entry.content,
            modified: entry.modified,
        };
        let items =
            survey.changed.into_iter().map(|(path, entry)| (path, entry.map(item))).collect();
        Ok(State { items, read: survey.read, is_order_open: survey.listed_own_changes, is_in_flux })
    }

    fn export(&mut self, to: &Path) -> Result<(), Failure> {
        self.sandbox.export(to).map_err(Failure::new)
    }
}

fn report(mailbox: &Mailbox, event: Event) {
    match event {
        Event::Ran(output) => mailbox.send(Input::Ran(observation(output))),
        Event::Speculated(id, outcome) => {
            let finished = |it: sandbox::Finished| Finished {
                result: observation(it.output),
                read_from: it.read_from,
                wrote: it.wrote,
            };
            mailbox.send(Input::Speculated(id, outcome.map(finished).map_err(engine_miss)));
        }
        Event::Failed(cause) => mailbox.fail(Failure::Failed(cause)),
    }
}

fn observation(output: Output) -> Observation {
    Observation { content: output.text.into(), exit_code: Some(output.exit_code) }
}

/// The sandbox's reason, in the engine's terms.
pub fn engine_miss(miss: sandbox::Miss) -> Miss {
    Miss {
        reason: miss.reason.name(),
        evidence: miss.evidence,
        is_lasting: !miss.reason.is_passing(),
    }
}

//! Shell commands in a contained workspace, run early on traced overlays.

mod diagnosis;
mod setup;
mod tools;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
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
        Ok(Box::new(Workspace {
            sandbox,
            mailbox,
            remembers: trajectory.shell.remembers,
            verified: None,
            newest_write: None,
            may_have_processes: false,
            last_survey: None,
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
    last_survey: Option<LastSurvey>,
}

struct LastSurvey {
    copies: PathBuf,
    snapshot: Option<PathBuf>,
    /// A background process was alive, and may have written since.
    is_in_flux: bool,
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
        // No process is left by now, so the audit can have the state that this step starts from.
        if let Some(last) = self.last_survey.as_mut().filter(|last| last.is_in_flux) {
            last.snapshot = self.sandbox.survey(&last.copies).map_err(Failure::new)?.snapshot;
            last.is_in_flux = false;
        }
        Ok(self.sandbox.commit(verified, is_early).map_err(Failure::new)?.map_err(engine_miss))
    }

    fn has_background_work(&mut self) -> Result<bool, Failure> {
        self.may_have_processes =
            self.may_have_processes && self.sandbox.has_processes().map_err(Failure::new)?;
        Ok(self.may_have_processes)
    }

    /// Two turns that write must not fall in one real second, or Python and rsync would miss a change.
    fn rest_needed(&self) -> Duration {
        // File stamps trail the clock by up to a tick.
        let next_second = self
            .newest_write
            .map(|second| UNIX_EPOCH + Duration::from_millis(second * 1000 + 1011));
        next_second.and_then(|it| it.duration_since(SystemTime::now()).ok()).unwrap_or_default()
    }

    fn state(&mut self, copies: &Path) -> Result<State, Failure> {
        let is_in_flux = self.has_background_work()?;
        let survey = self.sandbox.survey(copies).map_err(Failure::new)?;
        self.newest_write = u64::try_from(survey.newest_stamp / 1_000_000_000).ok();
        let last = LastSurvey { copies: copies.into(), snapshot: survey.snapshot, is_in_flux };
        let before = self.last_survey.replace(last).filter(|last| !last.is_in_flux);
        let item = |sandbox::Entry { attributes, content, copy, modified, .. }| Item {
            attributes,
            content,
            copy,
            modified,
        };
        let items = survey.changed.into_iter().map(|(path, entry)| (path, entry.map(item)));
        Ok(State {
            items: items.collect(),
            before: before.and_then(|before| before.snapshot),
            read: survey.read,
            is_order_open: survey.listed_own_changes,
            is_in_flux,
        })
    }

    fn restore(&mut self, state: &Path) -> Result<(), Failure> {
        self.sandbox.restore(state).map_err(Failure::new)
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

//! The user's own machine as the engine's environment. Speculations run in the sandbox, and native
//! calls in the client.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use runahead_engine::{Fork, Input, Miss, Reason, SpeculationId, Verified};
use runahead_environments::SandboxForks;
use runahead_runtime::{Environment, Failure, Mailbox, Outcome, Purpose};
use runahead_sandbox::{Caller, Config, Output};
use runahead_trajectory::{Call, Observation, Speaker};

use crate::connection::{Connection, confinement};
use crate::protocol::Reply;

/// For how many commands it is remembered how they were started.
const CALLERS: usize = 64;

struct Guess {
    call: Call,
    caller: Caller,
    output: Option<Output>,
}

impl Guess {
    fn fits(&self, connection: &Connection) -> bool {
        self.call == connection.call && Some(&self.caller) == connection.caller.as_ref()
    }
}

/// The speculations that are running or finished.
#[derive(Clone, Default)]
pub(crate) struct Guesses(Arc<Mutex<HashMap<SpeculationId, Guess>>>);

impl Guesses {
    pub(crate) fn may_serve(&self, connection: &Connection) -> bool {
        self.lock().values().any(|guess| guess.fits(connection))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SpeculationId, Guess>> {
        self.0.lock().expect("no holder panics")
    }
}

pub(crate) struct Host<'a> {
    forks: SandboxForks,
    workspace: PathBuf,
    confinement: Option<Vec<String>>,
    mailbox: Mailbox,
    pub(crate) guesses: Guesses,
    current: &'a RefCell<Option<Connection>>,
    /// Newest first.
    callers: VecDeque<(Call, Option<Caller>)>,
    awaited: Option<SpeculationId>,
    is_running_natively: bool,
}

impl<'a> Host<'a> {
    pub(crate) fn open(
        config: Config,
        mailbox: Mailbox,
        current: &'a RefCell<Option<Connection>>,
    ) -> Result<Self, Failure> {
        let (workspace, guesses) = (config.mount_point.clone(), Guesses::default());
        let confinement = confinement(rustix::process::getpid());
        let outputs = guesses.clone();
        // The engine is told no output. It never sees a native command's, and stores what it is told.
        let forks = SandboxForks::start(config, mailbox.clone(), move |id, output| {
            if let Some(id) = id {
                outputs.lock().entry(id).and_modify(|guess| guess.output = Some(output));
            }
            Observation::default()
        })?;
        let (callers, awaited, is_running_natively) = Default::default();
        Ok(Self {
            forks,
            workspace,
            confinement,
            mailbox,
            guesses,
            current,
            callers,
            awaited,
            is_running_natively,
        })
    }

    /// A command is guessed to start as it did last time, or else as the last one did.
    fn caller_for(&self, call: &Call) -> Option<Caller> {
        if let Some((_, caller)) = self.callers.iter().find(|it| it.0 == *call) {
            return caller.clone();
        }
        let directory = call.arguments()["workdir"].as_str().map(PathBuf::from);
        let latest = self.callers.iter().find_map(|it| it.1.clone())?;
        Some(Caller { directory: directory.unwrap_or_else(|| self.workspace.clone()), ..latest })
    }

    fn remember_caller(&mut self) {
        if let Some(Connection { call, caller, .. }) = &*self.current.borrow() {
            self.callers.retain(|it| it.0 != *call);
            self.callers.push_front((call.clone(), caller.clone()));
            self.callers.truncate(CALLERS);
        }
    }

    /// Whether the speculation could stand for the command of the client that is waiting.
    fn check_client(&self, id: SpeculationId) -> Result<(), Miss> {
        let current = self.current.borrow();
        let fits = |connection: &&Connection| {
            self.guesses.lock().get(&id).is_some_and(|it| it.fits(connection))
        };
        match current.as_ref().filter(fits) {
            None => Err(Miss::passing(Reason::Caller, "the client would start it in another way")),
            Some(connection) if !connection.is_open() => Err(client_left()),
            Some(connection) if connection.client.confinement() != self.confinement => Err(
                Miss::lasting(Reason::Caller, "the client has other mounts, namespaces or rights"),
            ),
            Some(_) => Ok(()),
        }
    }

    /// Stops waiting for a client that has ended.
    pub(crate) fn look_after_client(&mut self) {
        if self.current.borrow().as_ref().is_some_and(|it| !it.client.has_ended()) {
            return;
        }
        if let Some(id) = self.awaited.take() {
            self.mailbox.send(Input::Speculated(id, Err(client_left())));
        }
        if std::mem::take(&mut self.is_running_natively) {
            // A sandbox that has failed reports so itself.
            let _ = self.forks.sandbox.note_outside_step();
            self.mailbox.send(Input::Ran(Observation::default()));
        }
    }

    fn answer(&self, reply: Reply) {
        if let Some(connection) = &mut *self.current.borrow_mut() {
            connection.answer(reply);
        }
    }
}

impl Environment for Host<'_> {
    fn run(&mut self, _: &Call, _: Speaker, _: bool) -> Result<(), Failure> {
        self.answer(Reply::Run);
        self.remember_caller();
        (self.awaited, self.is_running_natively) = (None, true);
        self.look_after_client();
        Ok(())
    }

    fn speculate(&mut self, fork: &Fork) -> Outcome {
        let Fork { id, call, .. } = fork;
        let Some((command, caller)) =
            call.arguments()["command"].as_str().zip(self.caller_for(call))
        else {
            return Ok(Err(Miss::passing(
                Reason::Caller,
                "it is not known how the client would start it",
            )));
        };
        self.guesses
            .lock()
            .insert(*id, Guess { call: call.clone(), caller: caller.clone(), output: None });
        self.forks.speculate(fork, command, Some(caller))
    }

    fn promote(&mut self, id: SpeculationId) -> Outcome {
        if let Err(miss) = self.check_client(id) {
            return Ok(Err(miss));
        }
        self.awaited = Some(id);
        self.forks.promote(id)
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.guesses.lock().remove(&id);
        self.forks.discard(id)
    }

    fn validate(&mut self, id: SpeculationId, purpose: Purpose) -> Outcome {
        if purpose == Purpose::Commit {
            self.awaited = None;
            if let Err(miss) = self.check_client(id) {
                return Ok(Err(miss));
            }
        }
        self.forks.validate(id, purpose)
    }

    fn commit(&mut self, verified: Verified, _: bool) -> Outcome {
        let output = self.guesses.lock().remove(&verified.id()).and_then(|guess| guess.output);
        let output = output.expect("a verified speculation has finished");
        if !self.current.borrow_mut().as_mut().is_some_and(|connection| connection.offer(output)) {
            return Ok(Err(client_left()));
        }
        let outcome = self.forks.commit(verified, false)?;
        self.answer(if outcome.is_ok() { Reply::Done } else { Reply::Run });
        self.remember_caller();
        Ok(outcome)
    }
}

fn client_left() -> Miss {
    Miss::passing(Reason::Caller, "the client no longer waits for it")
}

//! Presents the user's own machine to the engine as its environment. Speculations run in the
//! sandbox, and native calls run in the client.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use runahead_engine::{Fork, Input, Miss, Reason, SpeculationId, Verified};
use runahead_environments::SandboxForks;
use runahead_runtime::{Environment, Failure, Mailbox, Outcome, Purpose, lock};
use runahead_sandbox::{Caller, Config, Output};
use runahead_trajectory::{Call, Observation, Speaker};

use crate::connection::{Connection, confinement};
use crate::protocol::Reply;

/// The host remembers how this many of the latest commands were started.
const CALLERS: usize = 64;

pub(crate) struct Speculation {
    call: Call,
    caller: Caller,
    output: Option<Output>,
}

impl Speculation {
    /// Returns whether the client asks for this very command, started in the same way.
    pub(crate) fn fits(&self, connection: &Connection) -> bool {
        self.call == connection.call && Some(&self.caller) == connection.caller.as_ref()
    }
}

/// The speculations that are running or finished.
pub(crate) type Speculations = Arc<Mutex<HashMap<SpeculationId, Speculation>>>;

pub(crate) struct Host<'a> {
    forks: SandboxForks,
    workspace: PathBuf,
    confinement: Option<Vec<String>>,
    mailbox: Mailbox,
    pub(crate) speculations: Speculations,
    current: &'a RefCell<Option<Connection>>,
    /// The latest commands are listed newest first, each with the way in which it was started.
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
        let (workspace, speculations) = (config.mount_point.clone(), Speculations::default());
        let outputs = speculations.clone();
        // The engine is given no output, because it never sees that of a native command, and it
        // stores whatever it is given.
        let forks = SandboxForks::start(config, mailbox.clone(), move |id, output| {
            if let Some(id) = id {
                lock(&outputs).entry(id).and_modify(|early| early.output = Some(output));
            }
            Observation::default()
        })?;
        Ok(Self {
            forks,
            workspace,
            confinement: confinement(rustix::process::getpid()),
            mailbox,
            speculations,
            current,
            callers: VecDeque::new(),
            awaited: None,
            is_running_natively: false,
        })
    }

    /// A command is guessed to start as it did last time, or else as the last one did.
    fn caller_for(&self, call: &Call) -> Option<Caller> {
        if let Some((_, caller)) = self.callers.iter().find(|(known, _)| known == call) {
            return caller.clone();
        }
        let directory = call.arguments()["workdir"].as_str().map(PathBuf::from);
        let latest = self.callers.iter().find_map(|(_, caller)| caller.clone())?;
        Some(Caller { directory: directory.unwrap_or_else(|| self.workspace.clone()), ..latest })
    }

    fn remember_caller(&mut self) {
        if let Some(Connection { call, caller, .. }) = &*self.current.borrow() {
            self.callers.retain(|(known, _)| known != call);
            self.callers.push_front((call.clone(), caller.clone()));
            self.callers.truncate(CALLERS);
        }
    }

    /// Checks that the speculation could stand for the command of the client that is waiting.
    fn check_client(&self, id: SpeculationId) -> Result<(), Miss> {
        let (current, speculations) = (self.current.borrow(), lock(&self.speculations));
        let pair = current.as_ref().zip(speculations.get(&id));
        let Some((connection, _)) = pair.filter(|(connection, early)| early.fits(connection))
        else {
            return Err(Miss::passing(Reason::Caller, "the client would start it in another way"));
        };
        drop(speculations);
        if !connection.is_open() {
            return Err(client_left());
        } else if confinement(connection.client.pid) != self.confinement {
            return Err(Miss::lasting(
                Reason::Caller,
                "the client has other mounts, namespaces or rights",
            ));
        }
        Ok(())
    }

    /// Stops waiting for a client that has ended.
    pub(crate) fn notice_client_exit(&mut self) {
        if self.current.borrow().as_ref().is_some_and(|current| !current.client.has_ended()) {
            return;
        }
        if let Some(id) = self.awaited.take() {
            self.mailbox.send(Input::Speculated(id, Err(client_left())));
        }
        if std::mem::take(&mut self.is_running_natively) {
            // A sandbox that has failed reports that through the mailbox.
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
        self.notice_client_exit();
        Ok(())
    }

    fn speculate(&mut self, fork: &Fork) -> Outcome {
        let Fork { id, call, .. } = fork;
        let command = call.arguments()["command"].as_str();
        let Some((command, caller)) = command.zip(self.caller_for(call)) else {
            let evidence = "it is not known how the client would start it";
            return Ok(Err(Miss::passing(Reason::Caller, evidence)));
        };
        let speculation = Speculation { call: call.clone(), caller: caller.clone(), output: None };
        lock(&self.speculations).insert(*id, speculation);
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
        lock(&self.speculations).remove(&id);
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
        let output = lock(&self.speculations).remove(&verified.id()).and_then(|early| early.output);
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

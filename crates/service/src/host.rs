//! The user's own machine as the engine's environment. Speculations run in the sandbox, and native
//! calls in the client.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use runahead_engine::{
    Environment, Failure, Finished, Input, Mailbox, Miss, SpeculationId, State, Verified,
};
use runahead_environments::engine_miss;
use runahead_sandbox::{self as sandbox, Caller, Config, Event, Output, Sandbox};
use runahead_trajectory::{Call, Observation, Speaker};

use crate::visit::{Visit, confinement};
use crate::wire::Reply;

/// For how many commands it is remembered how they were started.
const CALLERS: usize = 64;

struct Guess {
    call: Call,
    caller: Caller,
    output: Option<Output>,
}

impl Guess {
    fn fits(&self, visit: &Visit) -> bool {
        self.call == visit.call && Some(&self.caller) == visit.caller.as_ref()
    }
}

/// The speculations that are running or finished.
#[derive(Clone, Default)]
pub(crate) struct Guesses(Arc<Mutex<HashMap<SpeculationId, Guess>>>);

impl Guesses {
    pub(crate) fn may_serve(&self, visit: &Visit) -> bool {
        self.lock().values().any(|guess| guess.fits(visit))
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<SpeculationId, Guess>> {
        self.0.lock().expect("no holder panics")
    }
}

pub(crate) struct Host<'a> {
    sandbox: Sandbox,
    workspace: PathBuf,
    confinement: Option<Vec<String>>,
    mailbox: Mailbox,
    pub(crate) guesses: Guesses,
    current: &'a RefCell<Option<Visit>>,
    /// Newest first.
    callers: VecDeque<(Call, Option<Caller>)>,
    awaited: Option<SpeculationId>,
    is_running_natively: bool,
    verified: Option<sandbox::Verified>,
}

impl<'a> Host<'a> {
    pub(crate) fn open(
        config: Config,
        mailbox: Mailbox,
        current: &'a RefCell<Option<Visit>>,
    ) -> Result<Self, Failure> {
        let (workspace, guesses) = (config.mount_point.clone(), Guesses::default());
        let confinement = confinement(rustix::process::getpid());
        let (reports, outputs) = (mailbox.clone(), guesses.clone());
        let sandbox = Sandbox::start(config, move |event| report(&reports, &outputs, event))
            .map_err(Failure::new)?;
        let (callers, awaited, is_running_natively, verified) = Default::default();
        Ok(Self {
            sandbox,
            workspace,
            confinement,
            mailbox,
            guesses,
            current,
            callers,
            awaited,
            is_running_natively,
            verified,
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
        if let Some(Visit { call, caller, .. }) = &*self.current.borrow() {
            self.callers.retain(|it| it.0 != *call);
            self.callers.push_front((call.clone(), caller.clone()));
            self.callers.truncate(CALLERS);
        }
    }

    /// Whether the speculation could stand for the command of the client that is waiting.
    fn check_client(&self, id: SpeculationId) -> Result<(), Miss> {
        let current = self.current.borrow();
        let fits = |visit: &&Visit| self.guesses.lock().get(&id).is_some_and(|it| it.fits(visit));
        match current.as_ref().filter(fits) {
            None => Err(Miss::passing("caller", "the client would start it in another way")),
            Some(visit) if !visit.is_open() => Err(client_left()),
            Some(visit) if visit.client.confinement() != self.confinement => {
                Err(Miss::lasting("caller", "the client has other mounts, namespaces or rights"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Stops waiting for a client that has ended.
    fn look_after_client(&mut self) {
        if self.current.borrow().as_ref().is_some_and(|it| !it.client.has_ended()) {
            return;
        }
        if let Some(id) = self.awaited.take() {
            self.mailbox.send(Input::Speculated(id, Err(client_left())));
        }
        if std::mem::take(&mut self.is_running_natively) {
            // A sandbox that has failed reports so itself.
            let _ = self.sandbox.note_outside_step();
            self.mailbox.send(Input::Ran(Observation::default()));
        }
    }

    fn answer(&self, reply: Reply) {
        if let Some(visit) = &mut *self.current.borrow_mut() {
            visit.answer(reply);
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

    fn speculate(
        &mut self,
        id: SpeculationId,
        call: &Call,
        parents: &[SpeculationId],
    ) -> Result<(), Failure> {
        let Some((command, caller)) =
            call.arguments()["command"].as_str().zip(self.caller_for(call))
        else {
            let miss = Miss::passing("caller", "it is not known how the client would start it");
            self.mailbox.send(Input::Speculated(id, Err(miss)));
            return Ok(());
        };
        self.guesses
            .lock()
            .insert(id, Guess { call: call.clone(), caller: caller.clone(), output: None });
        self.sandbox.speculate_for(caller, id, command, parents).map_err(Failure::new)
    }

    fn favour(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.sandbox.favour(id).map_err(Failure::new)
    }

    fn promote(&mut self, id: SpeculationId) -> Result<(), Failure> {
        if let Err(miss) = self.check_client(id) {
            self.mailbox.send(Input::Speculated(id, Err(miss)));
            return Ok(());
        }
        self.awaited = Some(id);
        self.sandbox.promote(id).map_err(Failure::new)
    }

    fn discard(&mut self, id: SpeculationId) -> Result<(), Failure> {
        self.guesses.lock().remove(&id);
        self.sandbox.discard(id).map_err(Failure::new)
    }

    fn validate(
        &mut self,
        id: SpeculationId,
        to_commit: bool,
    ) -> Result<Result<(), Miss>, Failure> {
        if !to_commit {
            return Ok(self.sandbox.check(id).map_err(Failure::new)?.map_err(engine_miss));
        }
        self.awaited = None;
        if let Err(miss) = self.check_client(id) {
            return Ok(Err(miss));
        }
        let outcome = self.sandbox.verify(id).map_err(Failure::new)?;
        Ok(outcome.map(|it| self.verified = Some(it)).map_err(engine_miss))
    }

    fn commit(&mut self, verified: Verified, _: bool) -> Result<Result<(), Miss>, Failure> {
        let output = self.guesses.lock().remove(&verified.id()).and_then(|it| it.output);
        let (output, verified) = output
            .zip(self.verified.take())
            .expect("the engine commits what it has just validated");
        if !self.current.borrow_mut().as_mut().is_some_and(|visit| visit.offer(output)) {
            return Ok(Err(client_left()));
        }
        let outcome = self.sandbox.commit(verified, false).map_err(Failure::new)?;
        self.answer(if outcome.is_ok() { Reply::Done } else { Reply::Run });
        self.remember_caller();
        Ok(outcome.map_err(engine_miss))
    }

    fn tick(&mut self, _: Duration) {
        self.look_after_client();
    }

    fn state(&mut self, _: &Path) -> Result<State, Failure> {
        Err(Failure::new("the service has no serial arm to compare a state with"))
    }
}

fn client_left() -> Miss {
    Miss::passing("caller", "the client no longer waits for it")
}

/// The engine is told no output. It never sees a native command's, and stores what it is told.
fn report(mailbox: &Mailbox, guesses: &Guesses, event: Event) {
    match event {
        Event::Speculated(id, outcome) => {
            let finished = |sandbox::Finished { output, read_from, wrote, .. }| {
                guesses.lock().entry(id).and_modify(|guess| guess.output = Some(output));
                Finished { result: Observation::default(), read_from, wrote }
            };
            mailbox.send(Input::Speculated(id, outcome.map(finished).map_err(engine_miss)));
        }
        Event::Ran(_) => unreachable!("the service runs no native command"),
        Event::Failed(cause) => mailbox.fail(Failure::Failed(cause)),
    }
}

//! One service, from its socket to its run folder.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use runahead_analysis::{Ending, Setup, Summary};
use runahead_engine::{Drafter, Failure, Inbox, RealClock, Session, Settings};
use runahead_live::Recorder;
use runahead_replay::{Names, RunFolder};
use runahead_sandbox::Config;
use runahead_trajectory::Trajectory;

use crate::address::Address;
use crate::agent::Agent;
use crate::door::Door;
use crate::edits::Edits;
use crate::host::Host;
use crate::reruns::Reruns;

pub struct Service {
    /// Its workspace is on the host, and its mount point is that workspace's canonical path.
    pub sandbox: Config,
    pub settings: Settings,
    pub drafter: Box<dyn Drafter>,
    pub out: PathBuf,
}

impl Service {
    /// Serves until it is interrupted. `on_ready` gets the socket's path.
    pub fn run(mut self, on_ready: impl FnOnce(&Path)) -> Result<Summary, Failure> {
        // A guess that started beside a real command would mostly be stale at its end.
        (self.settings.tracks_dependencies, self.settings.guess_after) = (true, None);
        let workspace = self.sandbox.mount_point.clone();
        let failed = |cause| Failure::new(format!("cannot serve {}: {cause}", workspace.display()));
        let (address, listener) = Address::bind(&workspace).map_err(failed)?;
        let edits = Edits::watch(&workspace).map_err(failed)?;
        let (inbox, current, (visits, arrivals)) =
            (Inbox::default(), RefCell::default(), mpsc::channel());
        let mut host = Host::open(self.sandbox, inbox.mailbox(), &current)?;

        let mut run = Trajectory { task: workspace.display().to_string(), ..Trajectory::default() };
        run.shell.directory = Some(run.task.clone());
        let setup = Setup::new(&self.settings, "host", "default".into());
        let folder = RunFolder::create(&self.out, setup).map_err(Failure::new)?;
        let mut recorder = Recorder::new(folder, Names::default().next(&run), mpsc::channel().1);

        let mut agent = Agent::new(arrivals, edits, &current);
        let (guesses, mailbox) = (host.guesses.clone(), inbox.mailbox());
        Door { workspace, guesses, visits, mailbox, latest: Default::default() }.open(listener);
        on_ready(&address.socket);
        let session = Session {
            actor: &mut agent,
            environment: &mut host,
            drafter: Some(Box::new(Reruns::new(self.drafter))),
            clock: &mut RealClock::default(),
            observer: &mut recorder,
            inbox,
        };
        let failure =
            session.run(self.settings.clone()).err().filter(|it| *it != Failure::Interrupted);
        drop((address, current.take()));

        // What the commands printed went to the agent alone.
        run.turns = agent.turns;
        run.turns.iter_mut().flat_map(|it| &mut it.actions).for_each(|it| it.result = None);
        let ending = Ending {
            status: if failure.is_some() { "aborted" } else { "finished" }.into(),
            status_detail: failure.as_ref().map(Failure::to_string).unwrap_or_default(),
            tokens: Default::default(),
        };
        let summary =
            recorder.finish(&mut run, ending, agent.elapsed.as_secs_f64(), &self.settings)?;
        failure.map_or(Ok(summary), Err)
    }
}

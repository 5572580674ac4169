//! One live run, from its settings to its folder.

mod start;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};

use runahead_analysis::{Ending, Setup, Summary};
use runahead_drafters::Recipe;
use runahead_engine::{Clock, Failure, Fidelity, Inbox, Origin, Session, Settings};
use runahead_models::Client;
use runahead_trajectory::Trajectory;

use crate::actor::{Limits, LiveActor, Requests, Typed, User};
use crate::advisers::Advisers;
use crate::clock::WallClock;
use crate::gate::Rules;
use crate::place::Place;
use crate::status::Status;
use crate::toolbox::{SpotChecks, Toolbox};

pub struct Agent {
    /// What the user asks. A resumed run may have none.
    pub task: Option<String>,
    /// Runs of one task share it.
    pub task_name: String,
    pub system: Option<String>,
    pub model: String,
    pub client: Client,
    pub drafter_model: Option<Client>,
    pub probes_itself: bool,
    pub recipe: Recipe,
    pub training: Vec<Trajectory>,
    pub place: Place,
    /// Each server's name and address, and the variables that they get.
    pub mcp: Vec<(String, String)>,
    pub tool_variables: BTreeMap<String, String>,
    pub rules: Rules,
    pub limits: Limits,
    pub hook: Option<String>,
    pub typed: Receiver<Typed>,
    pub settings: Settings,
    pub setup: Setup,
    pub out: PathBuf,
    pub resumes: bool,
}

pub struct Outcome {
    pub status: Status,
    pub summary: Summary,
    pub trajectory: Trajectory,
}

impl Agent {
    /// An error means that the run could not start, or its folder could not be written.
    pub fn run(mut self) -> Result<Outcome, Failure> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let (runtime, inbox) = (runtime.map_err(Failure::new)?, Inbox::default());
        let (handle, mailbox) = (runtime.handle().clone(), inbox.mailbox());
        let earlier = self.resumes.then(|| self.read_journal()).transpose()?;
        let mut run = self.place.blank_run(self.limits.tool_seconds);
        (run.task, run.model) = (self.task_name.clone(), Some(self.model.clone()));
        let (mut toolbox, prompter) = self.open_tools(&run, &handle, &mailbox)?;
        let (verdicts, heard) = mpsc::channel();
        let (mut recorder, conversation) = self.open_folder(&run, earlier, heard)?;
        let turns = conversation.actor_turns().count();
        let steps = conversation.turns.iter().map(|turn| turn.actions.len()).sum();
        self.settings.origin = Origin { turns, steps, id: recorder.past.highest_id };

        let drafter = self.drafter(&self.recipe, &run, &conversation.turns)?;
        let small = self.small_model(&prompter, &run, &conversation.turns)?;
        let probe = self.probes_itself.then(|| prompter.clone());
        toolbox.spot_checks = match self.place {
            Place::Workspace { shell, folder, audit_rate } if audit_rate > 0.0 => {
                Some(SpotChecks::new(audit_rate, *shell, run.clone(), folder, steps, verdicts))
            }
            _ => None,
        };
        let mut actor = LiveActor {
            conversation,
            prompter,
            advisers: Advisers::new(small, probe, handle.clone(), &mailbox),
            requests: Requests::new(self.client, handle.clone(), mailbox.clone()),
            gate: toolbox.gate.clone(),
            limits: self.limits,
            hook: self.hook,
            user: User::new(self.task, self.typed),
            writes: toolbox.early.writes.clone(),
            is_exact: self.settings.fidelity == Fidelity::Exact,
            runtime: handle,
            mailbox,
            progress: Default::default(),
        };

        let mut clock = WallClock::after(recorder.past.seconds);
        let span = tracing::info_span!("run", model = self.model).entered();
        let session = Session {
            actor: &mut actor,
            environment: &mut toolbox,
            drafter,
            clock: &mut clock,
            observer: &mut recorder,
            inbox,
        };
        let failure = session.run(self.settings.clone()).err();
        let seconds = clock.now().as_secs_f64();
        let end = actor.close();
        drop(span);

        let (status, status_detail) = end.unwrap_or_else(|| match failure {
            Some(Failure::TimedOut(cause)) => (Status::ToolTimeout, cause),
            other => (Status::Aborted, other.map(|it| it.to_string()).unwrap_or_default()),
        });
        let Toolbox { servers, spot_checks, .. } = toolbox;
        runtime.block_on(servers.close());
        spot_checks.into_iter().for_each(SpotChecks::finish);
        run.turns = std::mem::take(&mut actor.conversation.turns);
        run.ended_at_limit = !matches!(status, Status::Finished | Status::Blocked);
        let ending = Ending {
            status: status.name().into(),
            status_detail,
            tokens: actor.conversation.spent,
        };
        let summary = recorder.finish(&mut run, ending, seconds, &self.settings)?;
        Ok(Outcome { status, summary, trajectory: run })
    }
}

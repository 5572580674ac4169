//! One live run, from its settings to its folder.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use runahead_analysis::{Ending, Setup, Summary};
use runahead_drafters::{Recipe, Source, TrainingRun};
use runahead_engine::{
    Clock, Drafter, Environment, Failure, Fidelity, Inbox, Mailbox, Origin, Session, Settings,
};
use runahead_environments::{Provider, Shell, Worker};
use runahead_models::{Client, Tool};
use runahead_replay::{Names, RunFolder};
use runahead_trajectory::{Speaker, Trajectory, Turn};
use serde::Deserialize;
use serde_json::Value;

use crate::actor::{Limits, LiveActor, Parts, Prompter, Typed};
use crate::advisers::{Advisers, SmallModel};
use crate::conversation::{Conversation, Wording};
use crate::gate::{Gate, Rules};
use crate::journal::{self, Entry, Journal};
use crate::recorder::Recorder;
use crate::runtime::wait;
use crate::status::Status;
use crate::toolbox::{Servers, SpotChecks, Toolbox, give_up, shell_tools};

const SYSTEM: &str = "You carry out the user's task with the tools that you are given. When it is done, \
    answer without calling a tool. If it cannot be done, call give_up.";

/// Where the agent works.
pub enum Place {
    /// The shell works in this very folder, whose path is canonical.
    Workspace {
        shell: Box<Shell>,
        folder: PathBuf,
        audit_rate: f64,
    },
    Worker {
        worker: Worker,
        setup: Value,
    },
}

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
        let mut run = self.blank_run();
        let (base, Description { system, mut tools }) = self.open_place(&run, mailbox.clone())?;
        let mut servers = Servers::default();
        for (name, address) in &self.mcp {
            wait(&handle, servers.add(name, address, &self.tool_variables))?
                .map_err(Failure::Failed)?;
        }
        tools.extend(servers.tools.iter().cloned().chain([give_up()]));
        let is_shell = matches!(self.place, Place::Workspace { .. });
        let gate = Rc::new(Gate::new(&self.rules, &tools, is_shell).map_err(Failure::Failed)?);
        tools.retain(|tool| gate.offers(&tool.name));
        let prompter =
            Prompter { client: self.client.clone(), system: system.into(), tools: tools.into() };

        let (id, (verdicts, heard)) = (Names::default().next(&run), mpsc::channel());
        let (mut recorder, (journal, entries)) = match earlier {
            Some(journal) => (Recorder::resume(&self.out, self.setup.clone(), id, heard)?, journal),
            None => {
                let folder =
                    RunFolder::create(&self.out, self.setup.clone()).map_err(Failure::new)?;
                (Recorder::new(folder, id, heard), Journal::open(&self.out, true)?)
            }
        };
        let wording = Wording {
            keeps_prose: self.settings.keeps_prose,
            output_bytes: self.limits.output_bytes,
            is_shell,
        };
        let conversation = self.begin(Conversation::new(journal, entries, wording))?;
        let steps = conversation.turns.iter().map(|turn| turn.actions.len()).sum();
        self.settings.origin = Origin {
            turns: conversation.actor_turns().count(),
            steps,
            id: recorder.past.highest_id,
        };

        let drafter = self.drafter(&self.recipe, &run, &conversation.turns)?;
        let memories =
            Recipe::Learned(vec![Source::Transitions, Source::Episodes, Source::Suppression]);
        let small = match self.drafter_model.take() {
            Some(client) => self.drafter(&memories, &run, &conversation.turns)?.map(|memories| {
                SmallModel { prompter: Prompter { client, ..prompter.clone() }, memories }
            }),
            None => None,
        };
        let spot_checks = match self.place {
            Place::Workspace { shell, folder, audit_rate } if audit_rate > 0.0 => {
                Some(SpotChecks::new(audit_rate, *shell, run.clone(), folder, steps, verdicts))
            }
            _ => None,
        };
        let mut toolbox = Toolbox {
            base,
            servers,
            gate: gate.clone(),
            spot_checks,
            time_limit: Duration::from_secs_f64(self.limits.tool_seconds),
            runtime: handle.clone(),
            mailbox: mailbox.clone(),
            early: Default::default(),
            has_given_up: false,
        };
        let mut actor = LiveActor::new(Parts {
            conversation,
            advisers: Advisers::new(
                small,
                self.probes_itself.then(|| prompter.clone()),
                handle.clone(),
                &mailbox,
            ),
            prompter,
            gate,
            limits: self.limits,
            hook: self.hook,
            typed: self.typed,
            said: self.task,
            writes: toolbox.early.writes.clone(),
            is_exact: self.settings.fidelity == Fidelity::Exact,
            runtime: handle,
            mailbox,
        });

        let mut clock = WallClock {
            started: Instant::now(),
            before: Duration::from_secs_f64(recorder.past.seconds),
        };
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
        actor.close();
        drop(span);

        let (status, status_detail) = actor.end.take().unwrap_or_else(|| match failure {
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

    fn workspace(&self) -> Option<&Path> {
        match &self.place {
            Place::Workspace { folder, .. } => Some(folder),
            Place::Worker { .. } => None,
        }
    }

    fn read_journal(&mut self) -> Result<(Journal, Vec<Entry>), Failure> {
        let (journal, entries) = Journal::open(&self.out, false)?;
        let failed = |cause: String| Err(Failure::new(format!("{}: {cause}", self.out.display())));
        match &entries[..] {
            [Entry::Start { workspace: None, .. }, ..] => {
                failed("a worker's state is gone, so its run cannot be resumed".into())
            }
            [Entry::Start { workspace: Some(it), .. }, ..] if self.workspace() != Some(it) => {
                failed(format!("its run was in the workspace {}", it.display()))
            }
            [Entry::Start { task, .. }, _, ..] => {
                self.task_name = task.clone();
                Ok((journal, entries))
            }
            _ => failed("its run never began; start it afresh".into()),
        }
    }

    fn blank_run(&self) -> Trajectory {
        let mut run = Trajectory {
            task: self.task_name.clone(),
            model: Some(self.model.clone()),
            ..Trajectory::default()
        };
        match &self.place {
            Place::Worker { setup, .. } => run.setup = setup.clone(),
            Place::Workspace { folder, .. } => {
                run.shell.directory = Some(folder.display().to_string());
                run.shell.time_limit_seconds = Some(self.limits.tool_seconds);
            }
        }
        run
    }

    fn open_place(
        &mut self,
        run: &Trajectory,
        mailbox: Mailbox,
    ) -> Result<(Box<dyn Environment>, Description), Failure> {
        let (environment, mut description) = match &mut self.place {
            Place::Workspace { shell, folder, .. } => {
                shell.adapt(&mut self.settings);
                let system = format!(
                    "The workspace is {}. What you write outside it does not outlast the run.",
                    folder.display()
                );
                (shell.open(run, mailbox)?, Description { system, tools: shell_tools() })
            }
            Place::Worker { worker, .. } => (worker.open(run, mailbox)?, worker.describe()?),
        };
        description.system =
            format!("{}\n\n{}", self.system.as_deref().unwrap_or(SYSTEM), description.system);
        Ok((environment, description))
    }

    fn begin(&self, mut conversation: Conversation) -> Result<Conversation, Failure> {
        if !self.resumes {
            let (task, workspace) = (self.task_name.clone(), self.workspace().map(Path::to_owned));
            conversation.add(Entry::Start { format: journal::FORMAT, task, workspace })?;
        }
        conversation.close_open_calls()?;
        Ok(conversation)
    }

    /// Earlier runs of the same task are fair to learn from: nothing is being measured against them.
    fn drafter(
        &self,
        recipe: &Recipe,
        run: &Trajectory,
        so_far: &[Turn],
    ) -> Result<Option<Box<dyn Drafter>>, Failure> {
        let training =
            self.training.iter().map(|it| TrainingRun { trajectory: it, group: it.task.clone() });
        let mut drafter =
            recipe.train(&Vec::from_iter(training)).map_err(Failure::Failed)?.drafter(run, None);
        for turn in so_far.iter().filter(|turn| turn.speaker != Speaker::System) {
            drafter.iter_mut().for_each(|it| it.commit(&Arc::new(turn.clone())));
        }
        Ok(drafter)
    }
}

#[derive(Deserialize)]
struct Description {
    #[serde(default)]
    system: String,
    tools: Vec<Tool>,
}

/// In a live run, all time counts.
struct WallClock {
    started: Instant,
    /// What the run had taken before it was resumed.
    before: Duration,
}

impl Clock for WallClock {
    fn now(&self) -> Duration {
        self.before + self.started.elapsed()
    }

    fn skip(&mut self, _: Duration, _: Duration) -> bool {
        false
    }

    fn rewind(&mut self, _: Duration) {}
}

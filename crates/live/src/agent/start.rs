//! Makes the parts of a live run, afresh or from where it stopped.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use runahead_analysis::Note;
use runahead_drafters::{Recipe, Source, TrainingRun};
use runahead_engine::{Drafter, Failure, Mailbox};
use runahead_replay::{Names, RunFolder};
use runahead_trajectory::{Speaker, Trajectory, Turn};
use tokio::runtime::Handle;

use super::Agent;
use crate::advisers::SmallModel;
use crate::conversation::{Conversation, Wording};
use crate::gate::Gate;
use crate::journal::{self, Entry, Journal};
use crate::place::Description;
use crate::prompter::Prompter;
use crate::recorder::Recorder;
use crate::runtime::wait;
use crate::toolbox::{Servers, Toolbox, give_up};

const SYSTEM: &str = "You carry out the user's task with the tools that you are given. When it is done, \
    answer without calling a tool. If it cannot be done, call give_up.";

impl Agent {
    pub(super) fn read_journal(&mut self) -> Result<(Journal, Vec<Entry>), Failure> {
        let (journal, entries) = Journal::open(&self.out, false)?;
        let failed = |cause: String| Err(Failure::new(format!("{}: {cause}", self.out.display())));
        match &entries[..] {
            [Entry::Start { workspace: None, .. }, ..] => {
                failed("a worker's state is gone, so its run cannot be resumed".into())
            }
            [Entry::Start { workspace: Some(it), .. }, ..]
                if self.place.workspace() != Some(it) =>
            {
                failed(format!("its run was in the workspace {}", it.display()))
            }
            [Entry::Start { task, .. }, _, ..] => {
                self.task_name = task.clone();
                Ok((journal, entries))
            }
            _ => failed("its run never began; start it afresh".into()),
        }
    }

    /// The tools, and the prompts that offer them.
    pub(super) fn open_tools(
        &mut self,
        run: &Trajectory,
        runtime: &Handle,
        mailbox: &Mailbox,
    ) -> Result<(Toolbox, Prompter), Failure> {
        let (base, Description { system, mut tools }) =
            self.place.open(run, &mut self.settings, mailbox.clone())?;
        let system = format!("{}\n\n{system}", self.system.as_deref().unwrap_or(SYSTEM));
        let mut servers = Servers::default();
        for (name, address) in &self.mcp {
            wait(runtime, servers.add(name, address, &self.tool_variables))?
                .map_err(Failure::Failed)?;
        }
        tools.extend(servers.tools.iter().cloned().chain([give_up()]));
        let is_shell = self.place.workspace().is_some();
        let gate = Rc::new(Gate::new(&self.rules, &tools, is_shell).map_err(Failure::Failed)?);
        tools.retain(|tool| gate.offers(&tool.name));
        let toolbox = Toolbox {
            base,
            servers,
            gate,
            spot_checks: None,
            time_limit: Duration::from_secs_f64(self.limits.tool_seconds),
            runtime: runtime.clone(),
            mailbox: mailbox.clone(),
            early: Default::default(),
            has_given_up: false,
        };
        let client = self.client.clone();
        Ok((toolbox, Prompter { client, system: system.into(), tools: tools.into() }))
    }

    /// `earlier` is the journal of a run that is resumed.
    pub(super) fn open_folder(
        &self,
        run: &Trajectory,
        earlier: Option<(Journal, Vec<Entry>)>,
        verdicts: Receiver<Note>,
    ) -> Result<(Recorder, Conversation), Failure> {
        let (id, setup) = (Names::default().next(run), self.setup.clone());
        let (recorder, (journal, entries)) = match earlier {
            Some(journal) => (Recorder::resume(&self.out, setup, id, verdicts)?, journal),
            None => {
                let folder = RunFolder::create(&self.out, setup).map_err(Failure::new)?;
                (Recorder::new(folder, id, verdicts), Journal::open(&self.out, true)?)
            }
        };
        let workspace = self.place.workspace().map(Path::to_owned);
        let wording = Wording {
            keeps_prose: self.settings.keeps_prose,
            keeps_reasoning: self.settings.keeps_reasoning,
            output_bytes: self.limits.output_bytes,
            is_shell: workspace.is_some(),
        };
        let mut conversation = Conversation::new(journal, entries, wording);
        if !self.resumes {
            let task = self.task_name.clone();
            conversation.add(Entry::Start { format: journal::FORMAT, task, workspace })?;
        }
        conversation.close_open_calls()?;
        Ok((recorder, conversation))
    }

    pub(super) fn small_model(
        &self,
        prompter: &Prompter,
        run: &Trajectory,
        so_far: &[Turn],
    ) -> Result<Option<SmallModel>, Failure> {
        let Some(client) = self.drafter_model.clone() else { return Ok(None) };
        let recipe =
            Recipe::Learned(vec![Source::Transitions, Source::Episodes, Source::Suppression]);
        let prompter = Prompter { client, ..prompter.clone() };
        Ok(self.drafter(&recipe, run, so_far)?.map(|memories| SmallModel { prompter, memories }))
    }

    /// Earlier runs of the same task are fair to learn from: nothing is being measured against them.
    pub(super) fn drafter(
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

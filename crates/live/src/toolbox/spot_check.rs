//! Runs a share of the accepted speculations again, natively, on a copy of the workspace before them.
//!
//! The copy is made while the model thinks, and the rerun on a thread of its own. A commit that comes
//! before the copy is ready is not held up: a later one is checked in its place.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{self, JoinHandle};
use std::time::SystemTime;

use runahead_analysis::{Judgement, Note, Step, Verdict, audit, space_out};
use runahead_engine::{Environment, Failure, Inbox, Input, Item, SpeculationId, State};
use runahead_environments::{Provider, Shell, Workspaces};
use runahead_trajectory::{Call, Observation, Speaker, Trajectory};
use tempfile::TempDir;

/// How many reruns may be spent on telling noise from a false accept.
const RERUNS: usize = 4;

type Items = BTreeMap<String, Option<Item>>;

pub(crate) struct SpotChecks {
    rate: f64,
    rerun: Rerun,
    verdicts: Sender<Note>,
    step: usize,
    /// The checks that the accepts so far call for, less those made.
    owed: f64,
    copy: Option<Snapshot>,
    /// No step has come since the copy was last compared with the workspace.
    is_settled: bool,
    is_due: bool,
    began: SystemTime,
    reruns: Vec<JoinHandle<()>>,
}

struct Snapshot {
    folder: Arc<TempDir>,
    copying: std::process::Child,
    items: Items,
}

#[derive(Clone)]
struct Rerun {
    shell: Shell,
    trajectory: Trajectory,
    workspace: PathBuf,
}

impl SpotChecks {
    /// `shell` and `trajectory` are those of the run itself, which has taken `steps` steps.
    pub(crate) fn new(
        rate: f64,
        mut shell: Shell,
        trajectory: Trajectory,
        workspace: PathBuf,
        steps: usize,
        verdicts: Sender<Note>,
    ) -> Self {
        shell.template.has_network = false;
        Self {
            rate,
            rerun: Rerun { shell, trajectory, workspace },
            verdicts,
            step: steps,
            owed: 0.0,
            copy: None,
            is_settled: false,
            is_due: false,
            began: SystemTime::now(),
            reruns: Vec::new(),
        }
    }

    pub(super) fn note_step(&mut self) {
        (self.step, self.is_settled) = (self.step + 1, false);
    }

    pub(super) fn prepare(&mut self, live: &mut dyn Environment) -> Result<(), Failure> {
        if !self.wants_next() || std::mem::replace(&mut self.is_settled, true) {
            return Ok(());
        }
        let items = live.state()?.items;
        if self.copy.as_ref().is_none_or(|copy| copy.items != items) {
            let failed =
                |error| Failure::new(format!("cannot copy the workspace for an audit: {error}"));
            let folder = TempDir::new().map_err(failed)?;
            let mut cp = Command::new("cp");
            cp.arg("-aT")
                .arg(&self.rerun.workspace)
                .arg(folder.path().join("copy"))
                .stderr(Stdio::null());
            self.copy = Some(Snapshot {
                copying: cp.spawn().map_err(failed)?,
                folder: folder.into(),
                items,
            });
        }
        Ok(())
    }

    pub(super) fn before_commit(&mut self, live: &mut dyn Environment) -> Result<(), Failure> {
        let is_wanted = self.wants_next();
        self.is_due = false;
        if let Some(copy) = self.copy.as_mut().filter(|_| is_wanted)
            && matches!(copy.copying.try_wait(), Ok(Some(status)) if status.success())
        {
            self.is_due = live.state()?.items == copy.items;
        }
        Ok(())
    }

    pub(super) fn after_commit(
        &mut self,
        id: SpeculationId,
        call: Call,
        result: &Observation,
        live: &mut dyn Environment,
    ) -> Result<(), Failure> {
        let (step, began) = (self.step, self.began);
        self.note_step();
        self.owed += self.rate;
        let Some(copy) = self.copy.as_ref().filter(|_| self.is_due) else { return Ok(()) };
        self.owed -= 1.0;
        let after = live.state()?;
        let is_outside = |path: &&String| !self.rerun.holds(path) && copy.items.contains_key(*path);
        let outside = after.read.iter().find(is_outside).cloned();
        let state = State { items: self.rerun.changes(&copy.items, after.items), ..after };
        let found = Step { result: result.clone(), state, follows_speculation: true };
        let (rerun, folder, verdicts) =
            (self.rerun.clone(), copy.folder.clone(), self.verdicts.clone());
        self.reruns.push(thread::spawn(move || {
            let judged = match outside {
                Some(path) => Err(Failure::new(format!("it read {path}, which the copy lacks"))),
                None => rerun.judge(&folder, &call, found, began),
            };
            let (verdict, evidence) = judged.map_or_else(
                |it| (Verdict::Unaudited, it.to_string()),
                |it| (it.verdict, it.evidence),
            );
            let (speculation, crossed_write, by_user) = (Some(id), false, false);
            let _ = verdicts.send(Note::Verdict {
                step,
                call,
                verdict,
                evidence,
                speculation,
                crossed_write,
                by_user,
            });
        }));
        Ok(())
    }

    /// Waits for the verdicts that are still out.
    pub(crate) fn finish(self) {
        self.reruns.into_iter().for_each(|rerun| drop(rerun.join()));
    }

    fn wants_next(&self) -> bool {
        self.owed + self.rate > 0.999
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let _ = self.copying.kill().and_then(|()| self.copying.wait());
    }
}

impl Rerun {
    fn judge(
        mut self,
        folder: &TempDir,
        call: &Call,
        found: Step,
        began: SystemTime,
    ) -> Result<Judgement, Failure> {
        self.shell.workspaces = Workspaces::One(folder.path().join("copy"));
        let (found, mut serial) = ([found], Vec::new());
        loop {
            space_out(RERUNS - serial.len());
            serial.push(vec![self.run(call)?]);
            let judgement = audit(&found, &serial, began..SystemTime::now()).remove(0);
            if !judgement.is_unexplained || serial.len() == RERUNS {
                return Ok(judgement);
            }
        }
    }

    fn run(&mut self, call: &Call) -> Result<Step, Failure> {
        let inbox = Inbox::default();
        let mut copy = self.shell.open(&self.trajectory, inbox.mailbox())?;
        copy.run(call, Speaker::Actor, false)?;
        let Input::Ran(result) = inbox.wait()? else { unreachable!("nothing else was started") };
        let after = copy.state()?;
        let state = State { items: self.changes(&Items::new(), after.items), ..after };
        Ok(Step { result, state, follows_speculation: false })
    }

    fn holds(&self, path: &str) -> bool {
        std::path::Path::new(path).starts_with(&self.workspace)
    }

    /// What one step did to the workspace. Stamps are left out, since a copy's order of them is its own.
    fn changes(&self, before: &Items, mut after: Items) -> Items {
        // A file that the run has made and removed is in neither survey's terms a change.
        before.keys().for_each(|path| _ = after.entry(path.clone()).or_default());
        after.retain(|path, item| self.holds(path) && before.get(path) != Some(item));
        after.values_mut().flatten().for_each(|item| item.modified = None);
        after
    }
}

//! The process that owns a sandbox's namespaces, and does what its `Sandbox` asks.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::base::Base;
use crate::clock;
use crate::commit::Commit;
use crate::commit::stamps::{Plan, earliest_after};
use crate::contain::{Containment, processes};
use crate::last_write::{LastWrite, WriteWatch};
use crate::layer::Folder;
use crate::limits::Awaited;
use crate::protocol::{self, Message, Reply, Request, SUPERVISE};
use crate::speculation::{Control, Record, Setting, Speculation};
use crate::survey::{self, Surveyor, snapshot};
use crate::trace::{Filter, Policy};
use crate::verify::{self, Baselines};
use crate::{Caller, Config, Event, Finished, Miss, Output, Reason, Survey, native, tree};

/// Call this first in `main`. If [`Sandbox::start`](crate::Sandbox::start) started this process,
/// it serves as the supervisor and never returns.
pub fn supervise_if_asked() {
    if std::env::args_os().nth(1).is_none_or(|argument| argument != SUPERVISE) {
        return;
    }
    let outcome = supervise();
    if let Err(error) = &outcome {
        let _ = protocol::send(io::stdout(), &Message::Reply(Reply::Failed(error.to_string())));
    }
    std::process::exit(outcome.is_err().into());
}

fn supervise() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let Request::Start(config) = serde_json::from_str(&line)? else {
        return Err(io::Error::other("the first request must start the sandbox"));
    };
    let (mail, inbox) = mpsc::channel();
    let mut supervisor = Supervisor::start(*config, mail.clone())?;
    protocol::send(io::stdout(), &Message::Reply(Reply::Done))?;
    thread::spawn(move || {
        let requests =
            io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok());
        requests.for_each(|request| drop(mail.send(Mail::Request(request))));
        let _ = mail.send(Mail::HungUp);
    });
    for mail in inbox {
        let message = match mail {
            Mail::HungUp => break,
            Mail::Request(request) => supervisor.handle(request)?.map(Message::Reply),
            Mail::Ran(output) => Some(Message::Event(supervisor.ran(output))),
            Mail::Speculated(id, control, outcome) => {
                supervisor.speculated(id, &control, *outcome)?.map(Message::Event)
            }
        };
        let is_awaited =
            supervisor.is_running_natively || supervisor.running().any(Control::is_promoted);
        supervisor.setting.awaited.set(is_awaited);
        message.map_or(Ok(()), |message| protocol::send(io::stdout(), &message))?;
    }
    Ok(())
}

enum Mail {
    Request(Request),
    Ran(io::Result<Output>),
    Speculated(u64, Arc<Control>, Box<Result<(Output, Record), Miss>>),
    HungUp,
}

enum Stage {
    Running(Attempt),
    Finished(Box<Record>),
}

#[derive(Clone)]
struct Attempt {
    command: String,
    caller: Arc<Caller>,
    base: Arc<Base>,
    control: Arc<Control>,
    /// An earlier attempt came to write too soon after another step.
    is_repeated: bool,
}

struct Supervisor {
    setting: Arc<Setting>,
    /// Starts the commands that name no other.
    caller: Arc<Caller>,
    speculations: HashMap<u64, Stage>,
    /// Any step voids it.
    verified: Option<(u64, Commit)>,
    is_running_natively: bool,
    threads: Vec<JoinHandle<()>>,
    folders_made: u64,
    last_write: LastWrite,
    watch: WriteWatch,
    last_commit: Option<Record>,
    surveyor: Surveyor,
    mail: Sender<Mail>,
    janitor: Sender<PathBuf>,
    containment: Containment,
}

impl Supervisor {
    fn start(config: Config, mail: Sender<Mail>) -> io::Result<Self> {
        let policy = Policy::new(&config)?;
        let containment = Containment::enter(&config)?;
        let (janitor, rubbish) = mpsc::channel::<PathBuf>();
        thread::spawn(move || {
            rubbish.into_iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)))
        });
        let caller = Caller::of(&config).into();
        let setting = Setting {
            launcher: containment.launcher.clone(),
            filter: Filter::new(&containment.layout),
            policy,
            baselines: Baselines::new(config.validator),
            mounted_as: match containment.layout.on_host {
                true => rustix::process::getppid().unwrap_or(containment.init.pid),
                false => containment.init.pid,
            },
            awaited: Awaited::default(),
            config,
        };
        Ok(Self {
            setting: setting.into(),
            caller,
            speculations: HashMap::new(),
            verified: None,
            is_running_natively: false,
            threads: Vec::new(),
            folders_made: 0,
            last_write: LastWrite::now("the start"),
            watch: WriteWatch::start(&containment.layout)?,
            last_commit: None,
            surveyor: Surveyor::default(),
            mail,
            janitor,
            containment,
        })
    }

    /// An error ends the sandbox.
    fn handle(&mut self, request: Request) -> io::Result<Option<Reply>> {
        let judged =
            |outcome: Result<(), Miss>| outcome.map_or_else(Reply::Missed, |()| Reply::Done);
        let done = |outcome: io::Result<()>| {
            outcome.map_or_else(|error| Reply::Failed(error.to_string()), |()| Reply::Done)
        };
        if let Some(write) = self.watch.take() {
            self.note_write(write);
        }
        let layout = &self.containment.layout;
        let reply = match request {
            Request::Start(_) => Reply::Failed("the sandbox has started already".into()),
            Request::Run { command, ahead } => return self.run(command, ahead).map(|()| None),
            Request::Speculate { id, command, parents, caller } => {
                let caller = caller.map_or_else(|| self.caller.clone(), Arc::new);
                return self.speculate(id, command, caller, &parents).map(|()| None);
            }
            Request::NoteOutsideStep => {
                self.note_write(LastWrite::now("a real command"));
                return Ok(None);
            }
            Request::Favour(id) | Request::Promote(id) => {
                if let Some(Stage::Running(Attempt { control, .. })) = self.speculations.get(&id) {
                    let is_awaited = matches!(request, Request::Promote(_));
                    if is_awaited {
                        control.promote()
                    } else {
                        control.favour()
                    }
                    // What it read may have been edited in a folder that is not watched.
                    control.doubt(self.last_write.at);
                }
                return Ok(None);
            }
            Request::Discard(id) => {
                self.verified.take_if(|verified| verified.0 == id);
                if let Some(Stage::Running(Attempt { control, .. })) = self.speculations.remove(&id)
                {
                    control.abort(Miss::new(Reason::Cancelled, ""));
                }
                return Ok(None);
            }
            Request::Check(id) => judged(self.check(id)),
            Request::Verify(id) => judged(self.verify(id)),
            Request::Commit { id, ahead } => judged(self.commit(id, ahead)?),
            Request::HasProcesses => Reply::HasProcesses(!processes(&layout.root)?.is_empty()),
            Request::Survey { copies } => Reply::Survey(self.survey(&copies)?),
            Request::Restore(from) => done(snapshot::restore(layout, &from)),
            Request::Export(to) => done(tree::copy(&layout.workspace.real, &to)),
        };
        Ok(Some(reply))
    }

    fn run(&mut self, command: String, ahead: bool) -> io::Result<()> {
        let Containment { launcher, init, layout, .. } = &self.containment;
        let (launcher, init, layout, mail) =
            (launcher.clone(), init.clone(), layout.clone(), self.mail.clone());
        let caller = self.caller.clone();
        let limit = Duration::try_from_secs_f64(self.setting.config.limits.seconds.min(1e9))
            .map_err(io::Error::other)?;
        (self.last_commit, self.verified, self.is_running_natively) = (None, None, true);
        let (last_write, is_paced) = (self.last_write.at, ahead && self.setting.config.pace_writes);
        thread::Builder::new().spawn(move || {
            if is_paced {
                clock::wait_past_second(last_write);
            }
            clock::wait_past(last_write);
            let (output, shell) =
                match native::run(&launcher, &init, &layout.root, &caller, &command, limit) {
                    Ok((output, shell)) => (Ok(output), shell),
                    Err(error) => (Err(error), None),
                };
            let _ = mail.send(Mail::Ran(output));
            shell.as_ref().map(native::drain)
        })?;
        Ok(())
    }

    fn ran(&mut self, output: io::Result<Output>) -> Event {
        self.is_running_natively = false;
        let unwatched = self.watch.is_incomplete.then(|| LastWrite::now("a real command"));
        self.watch.take().into_iter().chain(unwatched).for_each(|write| self.note_write(write));
        output.map_or_else(|error| Event::Failed(error.to_string()), Event::Ran)
    }

    fn speculate(
        &mut self,
        id: u64,
        command: String,
        caller: Arc<Caller>,
        parents: &[u64],
    ) -> io::Result<()> {
        let chain = parents.iter().filter_map(|parent| match self.speculations.get(parent)? {
            Stage::Finished(record) => Some(record.layer.clone()),
            Stage::Running(..) => None,
        });
        let (layout, chain) =
            (self.containment.layout.clone(), chain.filter(|it| !it.changes.is_empty()).collect());
        self.launch(
            id,
            Attempt {
                command,
                caller,
                base: Base { layout, chain }.into(),
                control: Arc::default(),
                is_repeated: false,
            },
        )
    }

    fn launch(&mut self, id: u64, attempt: Attempt) -> io::Result<()> {
        self.folders_made += 1;
        let path = self.containment.layout.store.join(format!("layer-{}", self.folders_made));
        let folder = Folder::new(path, self.janitor.clone()).into();
        let (setting, mail) = (self.setting.clone(), self.mail.clone());
        let Attempt { command, caller, base, control, is_repeated } = attempt.clone();
        control.doubt(self.last_write.at);
        self.speculations.insert(id, Stage::Running(attempt));
        self.threads.retain(|thread| !thread.is_finished());
        self.threads.push(thread::Builder::new().spawn(move || {
            let is_too_soon = || {
                let last_write = control.last_write().max(base.last_write());
                clock::coarse_now()
                    < earliest_after(last_write, control.promoted_at(), &setting.config)
            };
            while is_repeated && is_too_soon() && control.check().is_ok() {
                thread::sleep(Duration::from_millis(2));
            }
            let speculation = Speculation {
                id,
                command,
                caller,
                base,
                folder,
                setting,
                control: control.clone(),
            };
            speculation
                .run(|outcome| drop(mail.send(Mail::Speculated(id, control, outcome.into()))));
        })?);
        Ok(())
    }

    /// `None` for one that was discarded, even if another has its id by now, and for one that came
    /// too soon after a write and starts again when it may write.
    fn speculated(
        &mut self,
        id: u64,
        control: &Arc<Control>,
        outcome: Result<(Output, Record), Miss>,
    ) -> io::Result<Option<Event>> {
        let attempt = match self.speculations.get(&id) {
            Some(Stage::Running(it)) if Arc::ptr_eq(&it.control, control) => it.clone(),
            _ => return Ok(None),
        };
        self.speculations.remove(&id);
        if outcome.as_ref().is_err_and(|miss| miss.reason == Reason::SameSecond) {
            let Base { layout, chain } = &*attempt.base;
            let chain =
                chain.iter().filter(|parent| parent.placed.get().is_none()).cloned().collect();
            let (base, control) =
                (Base { layout: layout.clone(), chain }.into(), control.renewed().into());
            return self
                .launch(id, Attempt { base, control, is_repeated: true, ..attempt })
                .map(|()| None);
        }
        let outcome = outcome.map(|(output, record)| {
            let finished = Finished {
                output,
                read_from: verify::read_from(&record),
                wrote: !record.layer.changes.is_empty(),
            };
            self.speculations.insert(id, Stage::Finished(record.into()));
            finished
        });
        Ok(Some(Event::Speculated(id, outcome)))
    }

    fn check(&self, id: u64) -> Result<(), Miss> {
        let Some(Stage::Finished(record)) = self.speculations.get(&id) else {
            return Err(unfinished());
        };
        verify::validate(record, &self.setting.baselines)?;
        self.plan_stamps(record, record.promoted_at.is_some()).map(drop)
    }

    fn plan_stamps(&self, record: &Record, is_asked: bool) -> Result<Plan, Miss> {
        let is_unknown = self.watch.is_incomplete && self.containment.layout.in_place;
        let unknown =
            is_unknown.then(|| LastWrite::now("perhaps a write to a folder too many to watch"));
        Plan::new(
            record,
            unknown.as_ref().unwrap_or(&self.last_write),
            is_asked,
            &self.setting.config,
        )
    }

    fn verify(&mut self, id: u64) -> Result<(), Miss> {
        self.verified = None;
        let Some(Stage::Finished(record)) = self.speculations.get(&id) else {
            return Err(unfinished());
        };
        // What a live process would do during the command, or has open, cannot be known.
        if self.is_running_natively {
            return Err(Miss::new(Reason::BackgroundProcess, "a real command"));
        }
        if let Some(process) = processes(&self.containment.layout.root)?.first() {
            return Err(Miss::new(Reason::BackgroundProcess, &process.name));
        }
        let commit = Commit::verify(record, &self.setting.baselines)?;
        self.plan_stamps(record, true)?;
        self.verified = Some((id, commit));
        Ok(())
    }

    fn commit(&mut self, id: u64, ahead: bool) -> io::Result<Result<(), Miss>> {
        let Some((_, commit)) = self.verified.take_if(|verified| verified.0 == id) else {
            return Ok(Err(Miss::new(Reason::Cancelled, "something came after its verification")));
        };
        let Some(Stage::Finished(record)) = self.speculations.remove(&id) else {
            return Ok(Err(unfinished()));
        };
        let shift = match self.plan_stamps(&record, !ahead).and_then(|plan| plan.shift(&record)) {
            Ok(shift) => shift,
            Err(miss) => return Ok(Err(miss)),
        };
        let is_mounted = |stage: &Stage| matches!(stage, Stage::Running(it) if it.base.chain.iter().any(|it| it.id == id));
        let outcome = commit.apply(&record, shift, self.speculations.values().any(is_mounted))?;
        self.watch.take_after_commit().into_iter().for_each(|write| self.note_write(write));
        Ok(outcome.map(|()| {
            let at = record.layer.stamps.as_ref().map_or(0, |stamps| stamps.end() + shift);
            self.note_write(LastWrite { at, what: "another step's write".into() });
            self.last_commit = Some(*record);
        }))
    }

    fn note_write(&mut self, write: LastWrite) {
        if write.at > self.last_write.at {
            self.last_write = write;
        }
        self.running().for_each(|control| control.doubt(self.last_write.at));
    }

    fn running(&self) -> impl Iterator<Item = &Control> {
        self.speculations.values().filter_map(|stage| match stage {
            Stage::Running(Attempt { control, .. }) => Some(&**control),
            _ => None,
        })
    }

    fn survey(&mut self, copies: &Path) -> io::Result<Survey> {
        let layout = &self.containment.layout;
        let mut survey = self.surveyor.survey(layout, copies)?;
        if let Some(record) = &self.last_commit {
            let used = record.trace.dependencies.iter().filter(|it| {
                (it.saw_stamp() || it.found.stat.is_none())
                    && layout.mount_of(&it.path).is_some_and(|it| it.writable.is_some())
            });
            survey.read = used.clone().map(|it| survey::text(&it.path)).collect();
            let mut listed = used.filter(|it| it.entries.is_some());
            survey.listed_own_changes =
                listed.any(|it| it.writes.entries || it.found.layer.is_some());
        }
        Ok(survey)
    }
}

impl Drop for Supervisor {
    /// No speculation may still be writing when the scratch folder is removed.
    fn drop(&mut self) {
        self.running().for_each(|control| control.abort(Miss::new(Reason::Cancelled, "")));
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

fn unfinished() -> Miss {
    Miss::new(Reason::Cancelled, "no finished speculation has this id")
}

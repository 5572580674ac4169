//! One speculation, from its mounts to its record.
//!
//! It takes two threads, which share a mount namespace of their own. The first forks the processes
//! and keeps them; the second answers their system calls and reads their output.

mod control;
mod fork;

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, WaitStatus};

use crate::base::Base;
use crate::clock::{self, Stamp};
use crate::contain::{Launcher, Shell, leave_network, processes};
use crate::layer::{Folder, Layer};
use crate::limits::{self, Awaited, Warden};
use crate::trace::{Filter, Keeper, Listener, Policy, Report, Trace, Tracer};
use crate::verify::Baselines;
use crate::{Caller, Config, Miss, Output, Reason, native};
pub(crate) use control::Control;

/// What all speculations of a sandbox share.
pub(crate) struct Setting {
    pub(crate) config: Config,
    pub(crate) launcher: Arc<Launcher>,
    pub(crate) filter: Filter,
    pub(crate) policy: Policy,
    pub(crate) baselines: Baselines,
    /// A process that sees the mounts that real commands see.
    pub(crate) mounted_as: Pid,
    pub(crate) awaited: Awaited,
}

/// A speculation that ran to its end with nothing against it.
pub(crate) struct Record {
    pub(crate) base: Arc<Base>,
    pub(crate) command: String,
    pub(crate) started: Stamp,
    /// When the actor began to wait for it, if it did before the end.
    pub(crate) promoted_at: Option<Stamp>,
    pub(crate) trace: Trace,
    pub(crate) layer: Arc<Layer>,
    /// For the validators that hash the whole state.
    pub(crate) state: Option<blake3::Hash>,
}

pub(crate) struct Speculation {
    pub(crate) id: u64,
    pub(crate) command: String,
    pub(crate) caller: Arc<Caller>,
    pub(crate) base: Arc<Base>,
    pub(crate) folder: Arc<Folder>,
    pub(crate) setting: Arc<Setting>,
    pub(crate) control: Arc<Control>,
}

impl Speculation {
    /// Spends the calling thread. The outcome is published before the slow teardown.
    pub(crate) fn run(&self, publish: impl FnOnce(Result<(Output, Record), Miss>)) {
        let started = clock::now();
        let mut tracer = match Tracer::new(self, started) {
            Ok(tracer) => tracer,
            Err(miss) => return publish(Err(miss)),
        };
        let outcome = self.record(&mut tracer, started);
        // What went wrong after an abort only follows from it.
        publish(self.control.check().and(outcome));
        self.control.abort(Miss::new(Reason::Cancelled, ""));
        Keeper::reap_all();
    }

    fn record(&self, tracer: &mut Tracer<'_>, started: Stamp) -> Result<(Output, Record), Miss> {
        if !Filter::IS_SUPPORTED {
            return Err(Miss::new(
                Reason::SandboxFailure,
                "the tracer knows x86-64 and aarch64 only",
            ));
        }
        let state = self.setting.baselines.state_hash(&self.base)?;
        self.setting.launcher.fork_mounts()?;
        if self.setting.config.has_network {
            leave_network()?;
        }
        let output = self.execute(tracer)?;
        self.control.check()?;
        limits::check_room(self.folder.path(), 0, Reason::ScratchFull)?;
        let trace = tracer.finish()?;
        let layer = Layer::read(self, &trace, started)?.into();
        let (base, command) = (self.base.clone(), self.command.clone());
        let promoted_at = self.control.promoted_at();
        Ok((output, Record { base, command, started, promoted_at, trace, layer, state }))
    }

    fn execute(&self, tracer: &mut Tracer<'_>) -> Result<Output, Miss> {
        let oom_kills = limits::oom_kills()?;
        let (status, bytes) = thread::scope(|scope| {
            // This thread cannot start another once it has made a pid namespace.
            let (hand_over, handed) = mpsc::channel::<(Shell, Listener)>();
            let server = scope.spawn(move || {
                let (shell, listener) = handed.recv().ok()?;
                let bytes = self.serve(tracer, &shell, &listener);
                // Were the listener closed, a survivor's calls would fail and it could end unseen.
                Some((bytes.map_err(|miss| self.control.abort(miss)).ok()?, listener))
            });
            let status = self.launch().and_then(|(shell, listener, keeper)| {
                let pid = shell.pid;
                let _ = hand_over.send((shell, listener));
                self.keep(&keeper, pid)
            });
            drop(hand_over);
            let status = status.map_err(|miss| self.control.abort(miss)).ok();
            (status, server.join().expect("the tracer does not panic"))
        });
        self.control.check()?;
        if limits::oom_kills()? != oom_kills {
            return Err(Miss::new(Reason::MemoryLimit, "the machine ran out of memory"));
        }
        let (status, (bytes, _)) = status.zip(bytes).expect("each failure aborts");
        match self.base.layout.on_host {
            true => Output::exact(bytes, status, self.base.layout.privileged),
            false => Ok(Output::new(&bytes[0], native::exit_code(status))),
        }
    }

    fn launch(&self) -> Result<(Shell, Listener, Keeper<'_>), Miss> {
        let init = Arc::new(self.setting.launcher.init()?);
        self.control.attach(init.clone());
        self.control.check()?;
        // Meanwhile init mounts /proc.
        self.mount()?;
        init.wait_until_ready()?;
        let shell =
            self.setting.launcher.shell(&self.caller, &self.command, Some(&self.setting.filter))?;
        shell.started()?;
        let listener = Listener::new(shell.take_listener()?);
        let keeper = Keeper::seize(shell.pid, &self.setting.filter)?;
        Ok((shell, listener, keeper))
    }

    /// Returns how the shell ended.
    fn keep(&self, keeper: &Keeper<'_>, shell: Pid) -> Result<WaitStatus, Miss> {
        // Signed, because a child's end may be reported before its birth.
        let mut alive: i64 = 1;
        let status = loop {
            match keeper.next()? {
                Report::Ended(pid, status) if pid == shell => break status,
                Report::Ended(..) => alive -= 1,
                Report::Born => alive += 1,
                Report::Missed(miss) => return Err(miss),
                Report::Nothing => {}
            }
            if !self.control.is_promoted() {
                limits::within(
                    alive.max(0) as u64,
                    self.setting.config.limits.processes,
                    Reason::ProcessLimit,
                    "processes",
                )?;
            }
        };
        match processes(&self.base.layout.root)?.first() {
            Some(survivor) => Err(Miss::new(Reason::Survivor, &survivor.name)),
            None => Ok(status),
        }
    }

    /// Answers system calls until the shell exits, and returns its stdout and stderr.
    fn serve(
        &self,
        tracer: &mut Tracer<'_>,
        shell: &Shell,
        listener: &Listener,
    ) -> Result<[Vec<u8>; 2], Miss> {
        let limits = self.setting.config.limits;
        let root: &Path = &self.base.layout.root;
        let mut warden = Warden::new(limits, root, self.folder.path(), shell.pid);
        let output_limit = (limits.output_mb.min(native::OUTPUT_LIMIT as u64 >> 20) << 20) as usize;
        let (mut bytes, mut outlets) =
            ([Vec::new(), Vec::new()], [Some(&shell.output), shell.errors.as_ref()]);
        // A time-out on `poll` would set the hardware's timer anew for every system call.
        let ticks = limits::ticks()?;
        loop {
            let [stdout, stderr] = outlets.map(|outlet| match outlet {
                Some(outlet) => PollFd::new(outlet, PollFlags::IN),
                None => PollFd::new(&ticks, PollFlags::empty()),
            });
            let [traps, exit, tick] = [listener.as_fd(), shell.pidfd.as_fd(), ticks.as_fd()]
                .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            let mut ready = [traps, exit, tick, stdout, stderr];
            poll(&mut ready, None)?;
            if !ready[2].revents().is_empty() {
                rustix::io::read(&ticks, &mut [0; 8])?;
                warden.inspect(
                    self.control.is_promoted(),
                    self.control.is_favoured() && !self.setting.awaited.is_set(),
                )?;
                tracer.check_stamps_so_far()?;
                if !self.control.is_promoted() {
                    self.setting.awaited.leaves_room(limits)?;
                }
            }
            if self.control.take_doubt() {
                tracer.check_so_far()?;
            }
            let has_exited = !ready[1].revents().is_empty();
            for ((outlet, bytes), ready) in outlets.iter_mut().zip(&mut bytes).zip(&ready[3..]) {
                if let Some(open) = outlet.filter(|_| has_exited || !ready.revents().is_empty()) {
                    *outlet = open.read(bytes, output_limit)?.then_some(open);
                    if bytes.len() == output_limit {
                        return Err(Miss::new(
                            Reason::OutputLimit,
                            format!("over {} MB", output_limit >> 20),
                        ));
                    }
                }
            }
            if has_exited {
                return match &shell.input {
                    Some(input) if input.is_taken()? => {
                        Err(Miss::new(Reason::UnlikeHost, "it read stdin"))
                    }
                    _ => Ok(bytes),
                };
            }
            if ready[0].revents().contains(PollFlags::IN)
                && let Some(trap) = listener.receive()?
            {
                let answer = tracer.handle(&trap)?;
                if listener.answer(&trap, answer)? && trap.is_unresolved.get() {
                    return Err(Miss::new(Reason::IncompleteRecord, "a path could not be read"));
                }
            }
        }
    }
}

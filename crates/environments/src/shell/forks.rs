//! Runs the engine's speculations in a sandbox, for both the shell environment and the shell
//! service.

use runahead_engine::{Finished, Fork, Input, Miss, Reason, Settings, SpeculationId, Verified};
use runahead_runtime::{Failure, Mailbox, Outcome, Purpose};
use runahead_sandbox::{self as sandbox, Caller, Config, Event, Output, Sandbox};
use runahead_trajectory::Observation;

/// A fork and its tracer slow a test by about this share, and a compiler by up to twice as much. See
/// "What the sandbox costs" in docs/figures.md.
const TRACING_OVERHEAD: f64 = 0.125;

/// A sandbox that takes and returns the engine's types.
pub struct SandboxForks {
    pub sandbox: Sandbox,
    /// This is the sandbox's own proof for the speculation that it has verified last.
    verified: Option<(SpeculationId, sandbox::Verified)>,
}

impl SandboxForks {
    /// Tells the engine what holds for any sandbox.
    pub fn adapt(settings: &mut Settings) {
        (settings.tracks_dependencies, settings.overhead) = (true, TRACING_OVERHEAD);
        settings.cores = std::thread::available_parallelism().map_or(1, usize::from);
    }

    /// `observe` gives the result that the engine is told for the output of a speculation, or for
    /// that of a native command, which has no id.
    pub fn start(
        config: Config,
        mailbox: Mailbox,
        observe: impl Fn(Option<SpeculationId>, Output) -> Observation + Send + 'static,
    ) -> Result<Self, Failure> {
        let sandbox = Sandbox::start(config, move |event| match event {
            Event::Ran(output) => mailbox.send(Input::Ran(observe(None, output))),
            Event::Speculated(id, outcome) => {
                let id = SpeculationId(id);
                let outcome = outcome.map(|finished| Finished {
                    result: observe(Some(id), finished.output),
                    read_from: finished.read_from.into_iter().map(SpeculationId).collect(),
                    wrote: finished.wrote,
                });
                mailbox.send(Input::Speculated(id, outcome.map_err(engine_miss)));
            }
            Event::Failed(cause) => mailbox.fail(Failure::Failed(cause)),
        });
        let failed = |error| Failure::new(format!("{error} (`runahead doctor` may help)"));
        Ok(Self { sandbox: sandbox.map_err(failed)?, verified: None })
    }

    /// Starts a command as `caller` would, or else as the sandbox starts its native ones.
    pub fn speculate(&self, fork: &Fork, command: &str, caller: Option<Caller>) -> Outcome {
        let (id, parents) = (fork.id.0, Vec::from_iter(fork.parents.iter().map(|parent| parent.0)));
        let started = match caller {
            Some(caller) => self.sandbox.speculate_for(caller, id, command, &parents),
            None => self.sandbox.speculate(id, command, &parents),
        };
        let favour = |()| if fork.is_likely { self.sandbox.favour(id) } else { Ok(()) };
        started.and_then(favour).map(Ok).map_err(Failure::new)
    }

    pub fn promote(&self, id: SpeculationId) -> Outcome {
        self.sandbox.promote(id.0).map(Ok).map_err(Failure::new)
    }

    pub fn foresee(&self, id: SpeculationId, writer: SpeculationId) -> Outcome {
        Ok(self.sandbox.foresee(id.0, writer.0).map_err(Failure::new)?.map_err(engine_miss))
    }

    pub fn discard(&self, id: SpeculationId) -> Result<(), Failure> {
        self.sandbox.discard(id.0).map_err(Failure::new)
    }

    pub fn validate(&mut self, id: SpeculationId, purpose: Purpose) -> Outcome {
        let outcome = match purpose {
            Purpose::Keep => self.sandbox.check(id.0),
            Purpose::Commit => (self.sandbox.verify(id.0))
                .map(|outcome| outcome.map(|proof| self.verified = Some((id, proof)))),
        };
        Ok(outcome.map_err(Failure::new)?.map_err(engine_miss))
    }

    /// Commits only if the engine and the sandbox have verified the same speculation.
    pub fn commit(&mut self, verified: Verified, is_early: bool) -> Outcome {
        let bug = || Failure::new("an unverified commit was refused; this is a bug in runahead");
        let (_, proof) =
            self.verified.take().filter(|(id, _)| *id == verified.id()).ok_or_else(bug)?;
        Ok(self.sandbox.commit(proof, is_early).map_err(Failure::new)?.map_err(engine_miss))
    }
}

fn engine_miss(sandbox::Miss { reason, evidence, .. }: sandbox::Miss) -> Miss {
    Miss { reason: Reason::Environment(reason.name()), evidence, is_lasting: !reason.is_passing() }
}

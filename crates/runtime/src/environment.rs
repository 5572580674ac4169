//! The interface of the place where calls run.

use runahead_engine::{Fork, Miss, Reason, SpeculationId, Verified};
use runahead_trajectory::{Call, Speaker};

use crate::Failure;

/// The end of an operation on a speculation. A [`Miss`] rejects only that speculation, while a
/// [`Failure`] ends the run.
pub type Outcome = Result<Result<(), Miss>, Failure>;

/// Why a speculation is validated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The engine asks whether the result is still worth keeping.
    Keep,
    /// A commit follows at once if the speculation is valid.
    Commit,
}

/// Runs, forks and commits calls. An environment that cannot fork needs only [`Self::run`].
pub trait Environment {
    /// Starts a call on the committed state, and later sends `Input::Ran` to the mailbox. `is_early`
    /// says that less than the model's latency has passed since the step before.
    fn run(&mut self, call: &Call, caller: Speaker, is_early: bool) -> Result<(), Failure>;

    /// Starts a call on a fork. Unless it misses at once, it later sends `Input::Speculated`.
    fn speculate(&mut self, _fork: &Fork) -> Outcome {
        cannot_fork()
    }

    /// The actor is now waiting for this running speculation.
    fn promote(&mut self, _id: SpeculationId) -> Outcome {
        Ok(Ok(()))
    }

    /// The speculation `writer` will probably be committed before `id`. If its writes would make
    /// `id` stale, `id` may miss now or as soon as that shows, so that it can start again in time.
    fn foresee(&mut self, _id: SpeculationId, _writer: SpeculationId) -> Outcome {
        Ok(Ok(()))
    }

    /// Stops a speculation and drops its writes. The speculation may never have started.
    fn discard(&mut self, _id: SpeculationId) -> Result<(), Failure> {
        Ok(())
    }

    /// Checks whether the inputs of a finished speculation still hold.
    fn validate(&mut self, _id: SpeculationId, _purpose: Purpose) -> Outcome {
        cannot_fork()
    }

    /// Makes a speculation's writes part of the committed state. After a miss, nothing has changed.
    fn commit(&mut self, _verified: Verified, _is_early: bool) -> Outcome {
        cannot_fork()
    }
}

fn cannot_fork() -> Outcome {
    Ok(Err(Miss::lasting(Reason::Barrier, "this environment cannot fork")))
}

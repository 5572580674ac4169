//! Where calls run: a recording, a worker process or a sandboxed shell.

mod recorded;
mod secrets;
mod shell;
mod worker;

use runahead_engine::{Environment, Failure, Mailbox, Settings};
use runahead_trajectory::Trajectory;

pub use recorded::Recorded;
pub use secrets::{harmless_variables, is_secret, without_secrets};
pub use shell::{Diagnosis, Shell, Workspaces, check_tools, diagnose, engine_miss};
pub use worker::Worker;

/// Makes a fresh environment for each arm of each trajectory.
pub trait Provider {
    fn open(
        &mut self,
        trajectory: &Trajectory,
        mailbox: Mailbox,
    ) -> Result<Box<dyn Environment>, Failure>;

    /// Sets what follows from the kind of environment.
    fn adapt(&self, settings: &mut Settings);

    /// Whether calls really run. If not, there is nothing to audit and speedups are estimates.
    fn is_real(&self) -> bool {
        true
    }
}

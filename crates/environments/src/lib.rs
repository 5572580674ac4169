//! Where calls run: a recording, a worker process or a sandboxed shell.

mod provider;
mod recorded;
mod secrets;
mod shell;
mod worker;

pub use provider::{Instance, Provider};
pub use recorded::Recorded;
pub use secrets::{harmless_variables, is_secret, without_secrets};
pub use shell::{
    Diagnosis, SandboxForks, Shell, Workspaces, can_speculate, check_tools, diagnose,
    kernel_setting, remedy,
};
pub use worker::Worker;

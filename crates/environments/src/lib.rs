//! This crate holds the environments in which calls run: a recording, a worker process and a
//! sandboxed shell.

mod provider;
mod recorded;
mod secrets;
mod shell;
mod worker;

pub use provider::{Instance, Provider};
pub use recorded::Recorded;
pub use secrets::{is_secret, shell_without_secrets, without_secrets};
pub use shell::{
    Diagnosis, SandboxForks, Shell, Workspaces, can_speculate, check_tools, diagnose,
    kernel_setting, remedy,
};
pub use worker::Worker;

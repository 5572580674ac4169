//! Chooses a command's exit status, and handles the signals that stop it early.

use std::process::ExitCode;

use runahead_runtime::{Failure, Interrupt};

use crate::text;

/// A status says how a command ended, if it did not end with an error.
#[derive(Clone, Copy)]
pub(crate) enum Status {
    Done = 0,
    Flawed = 1,
}

impl Status {
    pub(crate) fn flawed_if(is_flawed: bool) -> Self {
        if is_flawed { Self::Flawed } else { Self::Done }
    }
}

/// Makes Ctrl-C and SIGTERM stop the work cleanly. A command that has nothing to clean up does not
/// call this, and ends at once.
pub(crate) fn interrupt_on_signals() -> Result<Interrupt, ctrlc::Error> {
    let interrupt = Interrupt::default();
    let handlers = interrupt.clone();
    ctrlc::set_handler(move || handlers.trigger()).map(|()| interrupt)
}

pub(crate) fn exit_code(outcome: anyhow::Result<Status>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(_) if text::has_lost_output() => 2,
        Ok(status) => status as u8,
        Err(error) if error.downcast_ref() == Some(&Failure::Interrupted) => {
            text::warn("interrupted; what had finished is kept");
            130
        }
        Err(error) => {
            text::warn(format_args!("error: {error:#}"));
            2
        }
    })
}

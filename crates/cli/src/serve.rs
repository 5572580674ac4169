//! `runahead serve` runs an agent's shell commands early, and `runahead sh` is its client.

use std::ffi::OsString;

use anyhow::Result;
use runahead_service::{Invocation, Options, Served, prepare_line, serve, stand_in_for};

use crate::exit::{Status, interrupt_on_signals};
use crate::table;
use crate::text::{say, warn};

#[derive(clap::Args)]
pub(crate) struct ShArguments {
    /// The shell to stand in for
    #[arg(long, value_name = "PROGRAM", default_value = "bash")]
    shell: String,
    /// Start it as a login shell
    #[arg(short, long)]
    login: bool,
    /// Print the line for the running shell of this process id to evaluate
    #[arg(long, value_name = "PID", hide = true)]
    evaluated_by: Option<i32>,
    /// The command, and then any values for $0, $1 and so on
    #[arg(short = 'c', value_name = "COMMAND", required = true, num_args = 1.., allow_hyphen_values = true)]
    words: Vec<OsString>,
}

pub(crate) fn run(options: &Options) -> Result<Status> {
    let Served { summary, out, .. } =
        serve(options, None, &interrupt_on_signals()?, &warn, |socket| {
            say(format_args!("Listening on {}", socket.display()))
        })?;
    warn(format_args!("{}\nThe run is in {}", table::closing(&summary), out.display()));
    Ok(Status::Done)
}

/// Ends the process with the command's own exit status.
pub(crate) fn sh(ShArguments { shell, login, evaluated_by, words }: ShArguments) -> ! {
    let options = login.then(|| "-l".into()).into_iter().collect();
    let invocation = Invocation { shell, options, words };
    std::process::exit(match evaluated_by {
        Some(pid) => prepare_line(invocation, pid).into(),
        None => stand_in_for(invocation).into(),
    })
}

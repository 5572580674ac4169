//! `runahead convert` writes logs of any known format as ATIF.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use runahead_environments::without_secrets;
use runahead_runlog::{Names, create_empty};
use runahead_runtime::files::{self, Readers};
use runahead_trajectory::{Logs, to_atif_text};

use crate::exit::Status;
use crate::text::{say, warn};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Log files or folders of them; the format is recognised from the content
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The folder to write, with one ATIF file for each run; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub(crate) fn run(Arguments { paths, out }: &Arguments) -> Result<Status> {
    let logs = Logs::find(paths, &warn);
    let (mut names, mut runs, mut calls, mut untimed) = (Names::default(), 0, 0, 0);
    for trajectory in logs.runs() {
        if runs == 0 {
            create_empty(out)?;
        }
        runs += 1;
        calls += trajectory.actor_turns().map(|turn| turn.actions.len()).sum::<usize>();
        untimed += usize::from(trajectory.actor_turns().all(|turn| turn.seconds.is_none()));
        let file = out.join(names.next(&trajectory) + ".json");
        files::write(&file, &to_atif_text(&without_secrets(trajectory)), Readers::Owner)?;
    }
    ensure!(runs > 0, logs.unusable());
    say(format_args!("Wrote {runs} runs with {calls} calls to {}", out.display()));
    logs.repeats().inspect(|repeats| say(format_args!("{repeats}.")));
    if untimed > 0 {
        say(format_args!("{untimed} of them have no times, and were given none."));
    }
    Ok(Status::flawed_if(!logs.skipped().is_empty()))
}

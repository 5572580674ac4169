//! `runahead compare` prints two replays of the same runs side by side.

use std::path::PathBuf;

use anyhow::Result;
use runahead_runlog::{Comparison, Summary};
use serde_json::json;

use crate::exit::Status;
use crate::table::{self, share, times};
use crate::text::{say, warn};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The run folder to compare with
    first: PathBuf,
    /// The run folder whose speedup is given as a multiple of the first's
    second: PathBuf,
    /// Print JSON: `ratio`, `ratio_ci95`, and the summaries `first` and `second`
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Comparison { first, second, ratio, interval: [low, high] } =
        Comparison::read(&arguments.first, &arguments.second)?;
    for fault in first.fault.iter().chain(&second.fault) {
        warn(format_args!("warning: {fault}"));
    }
    if arguments.json {
        let document = json!({"ratio": ratio, "ratio_ci95": [low, high], "first": first.summary, "second": second.summary});
        say(format_args!("{document:#}"));
        return Ok(Status::Done);
    }
    let row = |label: &str, cell: fn(&Summary) -> String| {
        [label.into(), cell(&first.summary), cell(&second.summary)]
    };
    let label = if first.summary.setup.estimate { "estimated speedup" } else { "speedup" };
    let rows = [
        row("method", |side| side.setup.method().replace(", ", "\n")),
        row(label, |side| times(side.speedup)),
        row("top-1 accuracy", |side| share(side.counts.top_1_hits, side.counts.turns_scored)),
        row("top-3 accuracy", |side| share(side.counts.top_3_hits, side.counts.turns_scored)),
        row("requests per turn", |side| format!("{:.2}", side.requests_per_turn.unwrap_or(0.0))),
        row("extra tokens", |side| match side.measures.serial_tokens {
            0 => "unknown".into(),
            serial => (side.measures.speculative_tokens as i64 - serial as i64).to_string(),
        }),
        row("rejected guesses ran for", |side| match side.setup.estimate {
            true => "no tool ran".into(),
            false => format!("{:.1} s", side.counts.wasted_tool_seconds),
        }),
        row("false accepts", |side| match side.setup.estimate {
            true => "not audited".into(),
            false => side.counts.false_accepts.to_string(),
        }),
    ];
    let names = [&arguments.first, &arguments.second].map(|path| path.to_string_lossy());
    say(table::with_header(["", &names[0], &names[1]], rows));
    let interval = format!("95% interval {low:.3} to {high:.3}, paired by task");
    say(format_args!("The second's speedup is {} the first's ({interval}).", times(ratio)));
    Ok(Status::Done)
}

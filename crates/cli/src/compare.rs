//! `runahead compare`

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
    first
        .fault
        .iter()
        .chain(&second.fault)
        .for_each(|fault| warn(format_args!("warning: {fault}")));
    if arguments.json {
        let document = json!({"ratio": ratio, "ratio_ci95": [low, high], "first": first.summary, "second": second.summary});
        say(format_args!("{document:#}"));
        return Ok(Status::Done);
    }
    let row = |label: &str, cell: fn(&Summary) -> String| {
        [label.into(), cell(&first.summary), cell(&second.summary)]
    };
    say(table::plain([
        [
            String::new(),
            arguments.first.display().to_string(),
            arguments.second.display().to_string(),
        ],
        row("method", |it| it.setup.method().replace(", ", "\n")),
        row(if first.summary.setup.estimate { "estimated speedup" } else { "speedup" }, |it| {
            times(it.speedup)
        }),
        row("top-1 accuracy", |it| share(it.counts.top_1_hits, it.counts.turns_with_calls)),
        row("top-3 accuracy", |it| share(it.counts.top_3_hits, it.counts.turns_with_calls)),
        row("requests per turn", |it| format!("{:.2}", it.requests_per_turn.unwrap_or(0.0))),
        row("extra tokens", |it| match it.measures.serial_tokens {
            0 => "unknown".into(),
            serial => (it.measures.speculative_tokens as i64 - serial as i64).to_string(),
        }),
        row("extra CPU seconds", |it| {
            if it.setup.estimate {
                "unknown".into()
            } else {
                format!("{:.1}", it.counts.wasted_tool_seconds)
            }
        }),
        row("false accepts", |it| {
            if it.setup.estimate {
                "not audited".into()
            } else {
                it.counts.false_accepts.to_string()
            }
        }),
    ]));
    say(format_args!(
        "The second's speedup is {} the first's (95% interval {low:.3} to {high:.3}, paired by task).",
        times(ratio)
    ));
    Ok(Status::Done)
}

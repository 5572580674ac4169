//! `runahead compare`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use runahead_analysis::{Row, Setup, Summary, speedup_interval};
use runahead_replay::{Recount, recount};
use serde_json::json;

use crate::Status;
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

struct Side {
    summary: Summary,
    rows: BTreeMap<String, Row>,
}

impl Side {
    fn read(folder: &Path) -> Result<Self> {
        let Recount { summary, rows, fault } = recount(folder, |_| {})?;
        ensure!(!rows.is_empty(), "{}: it holds no finished run", folder.display());
        fault.iter().for_each(|fault| warn(format_args!("warning: {fault}")));
        Ok(Self { summary, rows: rows.into_iter().map(|row| (row.id.clone(), row)).collect() })
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let (first, second) = (Side::read(&arguments.first)?, Side::read(&arguments.second)?);
    check_pairs(&first, &second, arguments)?;
    // Each side is taken relative to its own serial arm, so that a slower day cancels out.
    let scale = second.summary.measures.serial_seconds / first.summary.measures.serial_seconds;
    let mut tasks: BTreeMap<_, (f64, f64)> = BTreeMap::new();
    for (one, other) in first.rows.values().zip(second.rows.values()) {
        let sums = tasks.entry((&one.identity.domain, &one.identity.task)).or_default();
        *sums = (
            sums.0 + one.measures.speculative_seconds * scale,
            sums.1 + other.measures.speculative_seconds,
        );
    }
    let ratio =
        second.summary.speedup.zip(first.summary.speedup).map(|(second, first)| second / first);
    let [low, high] = speedup_interval(&Vec::from_iter(tasks.into_values()));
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

fn check_pairs(
    first: &Side,
    second: &Side,
    Arguments { first: a, second: b, .. }: &Arguments,
) -> Result<()> {
    for (one, other, has, lacks) in [(first, second, a, b), (second, first, b, a)] {
        if let Some(id) = one.rows.keys().find(|id| !other.rows.contains_key(*id)) {
            bail!("the runs differ: {} has {id}, and {} does not", has.display(), lacks.display());
        }
    }
    let folds = |side: &Side| {
        (
            side.summary.setup.folds,
            side.summary.setup.group_by.clone(),
            Vec::from_iter(side.rows.values().map(|it| it.identity.fold)),
        )
    };
    ensure!(
        folds(first) == folds(second),
        "the folds differ: replay both with the same --folds and --group-by"
    );
    let world = |side: &Side| {
        let Setup { env, token_ms, model_seconds, assumed_tool_seconds, .. } =
            side.summary.setup.clone();
        (env, token_ms, model_seconds, assumed_tool_seconds)
    };
    ensure!(
        world(first) == world(second),
        "the serial arms differ: replay both with the same --env, --token-ms, --model-seconds and --tool-seconds"
    );
    Ok(())
}

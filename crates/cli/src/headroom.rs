//! `runahead headroom`

use std::path::PathBuf;

use anyhow::Result;
use runahead_environments::check_tools;
use runahead_headroom::{Assumptions, Headroom, Savings, headroom};
use runahead_method::flags::{between, not_negative};
use runahead_trajectory::{Logs, read_file};
use serde_json::json;

use crate::exit::Status;
use crate::table::{self, times};
use crate::text::{say, warn};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Log files or folders of them; the format is recognised from the content
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Requests in flight at once, for lookahead
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = between(1, 256))]
    actor_slots: usize,
    /// The latency of a turn for which the log has none
    #[arg(long, value_name = "SECONDS", default_value_t = 5.0, value_parser = not_negative)]
    model_seconds: f64,
    /// The duration of a call for which the log has none [default: unknown]
    #[arg(long, value_name = "SECONDS", value_parser = not_negative)]
    tool_seconds: Option<f64>,
    /// The agent drops its model's reasoning from the context, so reasoning voids no lookahead
    #[arg(long)]
    drop_reasoning: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let &Arguments { actor_slots, model_seconds, tool_seconds, drop_reasoning, .. } = arguments;
    let logs = Logs::find(&arguments.paths, &warn);
    let assumptions = Assumptions { model_seconds, tool_seconds, actor_slots, drop_reasoning };
    let found = headroom(&logs.files, |file| logs.read(file), assumptions);
    let found = found.ok_or_else(|| logs.unusable())?;
    let status = Status::flawed_if(!logs.skipped().is_empty());
    let measure =
        found.tool_share.is_none().then(|| measuring_command(&found.sampled_files)).flatten();
    if arguments.json {
        let mut document = json!(found);
        document["measure_with"] = json!(measure);
        say(format_args!("{document:#}"));
        return Ok(status);
    }
    say([split(&found), levers(&found), calls(&found), assumed(&found)].join("\n\n"));
    if logs.hide_approvals() {
        say(
            "These logs count a wait for approval as the tool's time, unless the tool states its own.",
        );
    }
    measure
        .iter()
        .for_each(|it| say(format_args!("To measure the tools' time on a sample:\n  {it}")));
    say(format_args!("\n{}", found.recommendation.text));
    Ok(status)
}

/// There is none for logs whose tools cannot be replayed.
fn measuring_command(files: &[PathBuf]) -> Option<String> {
    let can_run = |file: &&PathBuf| {
        read_file(file).is_ok_and(|runs| runs.iter().all(|it| check_tools(it).is_ok()))
    };
    let quoted =
        |path: &PathBuf| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let files = Vec::from_iter(files.iter().filter(can_run).take(3).map(quoted)).join(" ");
    let replay = "runahead replay --env shell --workspaces DIR --drafter none --out sample";
    (!files.is_empty()).then(|| format!("{replay} -- {files} && runahead headroom sample"))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

fn split(found: &Headroom) -> String {
    let Headroom {
        trajectories, turns, calls, model_seconds, tool_seconds, people_seconds, ..
    } = found;
    let mut rows =
        vec![["read".into(), format!("{trajectories} runs, {turns} turns, {calls} calls")]];
    let [low, high] = found.tool_share_bounds.map(percent);
    rows.extend(match found.tool_share {
        Some(share) => [
            ["model".into(), format!("{model_seconds:.1} s")],
            [
                "tools".into(),
                format!(
                    "{tool_seconds:.1} s; {} of the agent's time, where the logs give both",
                    percent(share)
                ),
            ],
        ],
        None => [
            ["model and tools".into(), format!("{:.1} s", model_seconds + tool_seconds)],
            ["tools".into(), format!("not fully in the logs; between {low} and {high} of that")],
        ],
    });
    rows.push([
        "people".into(),
        format!("{people_seconds:.1} s, which nothing hides and no speedup below counts"),
    ]);
    let (prose, reasoning) = (found.turns_ruled_out_by_prose, found.turns_ruled_out_by_reasoning);
    rows.push(["no lookahead".into(), table::ruled_out(prose, reasoning, found.turns_with_calls)]);
    table::plain(rows)
}

fn levers(found: &Headroom) -> String {
    let Headroom { ceiling, estimate, assumptions, .. } = found;
    let row = |name: &str, lever: fn(&Savings) -> Option<f64>, cost: String| {
        let cell = |savings| lever(savings).map_or("unknown".into(), |it| times(Some(it)));
        [name.into(), cell(ceiling), cell(&estimate.savings), cost]
    };
    let requests = |count: f64| format!("{count:.2} requests a turn");
    table::plain([
        ["lever", "ceiling", "default drafter", "cost"].map(String::from),
        row(
            "speculation",
            |it| it.speculation,
            format!("{:.1} early calls a turn", estimate.speculations_per_turn),
        ),
        row(
            &format!("lookahead, {} slots", assumptions.actor_slots),
            |it| Some(it.lookahead),
            requests(estimate.requests_per_turn),
        ),
        row(
            "  without prose",
            |it| Some(it.lookahead_without_prose),
            requests(estimate.requests_per_turn_without_prose),
        ),
        row("both", |it| it.both, String::new()),
    ])
}

fn calls(found: &Headroom) -> String {
    let is_bound = found.tool_share.is_none() && found.turns_merged > 0;
    let header =
        ["most worth hiding", "calls", if is_bound { "at most" } else { "time" }, "guessed"];
    let rows = found.worth_hiding.iter().map(|it| {
        let time = if it.seconds > 0.0 { format!("{:.1} s", it.seconds) } else { String::new() };
        [it.kind.clone(), it.calls.to_string(), time, it.guessed.map(percent).unwrap_or_default()]
    });
    table::plain([header.map(String::from)].into_iter().chain(rows))
}

fn assumed(found: &Headroom) -> String {
    let Headroom { estimate, assumptions, turns_assumed, turns_merged, calls_untimed, .. } = found;
    let sample = format!(
        "Nothing ran. The drafter's figures are estimates from {} runs of {} tasks, where its first guess was right in {} of turns.",
        estimate.trajectories,
        estimate.tasks,
        percent(estimate.first_guess_right)
    );
    let given = assumptions
        .tool_seconds
        .map_or("count as 0 s until --tool-seconds is given".into(), |it| {
            format!("were given --tool-seconds {it}")
        });
    let notes = [
        (
            turns_assumed,
            format!(
                "turns had no usable latency, and were given their run's median or --model-seconds {}.",
                assumptions.model_seconds
            ),
        ),
        (
            &found.turns_ruled_out_by_reasoning,
            "turns have reasoning, which is taken to return to the prompt. If the agent drops it, pass --drop-reasoning.".into(),
        ),
        (turns_merged, "turns have one time for the model and its tools.".into()),
        (calls_untimed, format!("calls had no time of their own, and {given}.")),
    ];
    let notes = notes
        .into_iter()
        .filter(|note| *note.0 > 0)
        .map(|(count, text)| format!("\n{count} {text}"));
    sample + &String::from_iter(notes)
}

//! The closing table of a replay or a recount.

use std::collections::BTreeMap;

use comfy_table::{Table, presets};
use runahead_engine::Fidelity;
use runahead_runlog::{Ending, Summary, Tokens};

pub(crate) fn closing(summary: &Summary) -> String {
    let Summary { setup, counts, measures, .. } = summary;
    let mut rows = vec![("method", setup.method())];
    rows.extend(setup.latency_fit.clone().map(|fit| ("recorded latency", fit)));
    if let Some(Ending { status, status_detail, tokens }) = &summary.ending {
        let detail =
            if status == "finished" { String::new() } else { format!(": {status_detail:.400}") };
        rows.push(("status", format!("{status}{detail}")));
        let Tokens { turns, lookahead_used, lookahead_wasted, drafters, compaction } = tokens;
        rows.push((
            "tokens",
            format!("{turns} in turns, {compaction} in compaction, {drafters} in drafters"),
        ));
        rows.push((
            "  of lookahead",
            format!("{lookahead_used} used in turns, and {lookahead_wasted} more wasted"),
        ));
    }
    rows.push((
        if summary.ending.is_some() { "ran" } else { "replayed" },
        format!(
            "{} runs of {} tasks: {} turns, {} calls, in env {}",
            summary.trajectories, summary.tasks, counts.turns, counts.calls, setup.env
        ),
    ));
    rows.push((
        "time",
        format!(
            "{:.1} s serial, {:.1} s speculative",
            measures.serial_seconds, measures.speculative_seconds
        ),
    ));
    let interval = summary
        .speedup_ci95
        .filter(|_| summary.tasks > 1)
        .map(|[low, high]| format!(" (95% interval {low:.3} to {high:.3})"));
    let label = if summary.is_estimated() { "estimated speedup" } else { "speedup" };
    rows.push((label, format!("{}{}", times(summary.speedup), interval.unwrap_or_default())));
    for (label, speedups) in
        [("  by model", &summary.speedup_by_model), ("  by outcome", &summary.speedup_by_outcome)]
    {
        if speedups.len() > 1 {
            rows.push((
                label,
                Vec::from_iter(speedups.iter().map(|(name, &it)| format!("{} {name}", times(it))))
                    .join("\n"),
            ));
        }
    }
    if setup.fidelity == Fidelity::Macro {
        let without = times(summary.speedup_without_diverged);
        rows.push((
            "macro steps",
            format!(
                "{}, of which {} diverged; {without} without credit for those",
                counts.macro_steps, counts.diverged
            ),
        ));
    } else {
        rows.push((
            "ceiling",
            format!("{} with every guess right and every tool free", times(summary.ceiling)),
        ));
    }
    let (prose, reasoning) =
        (measures.turns_ruled_out_by_prose, measures.turns_ruled_out_by_reasoning);
    if prose + reasoning > 0 {
        rows.push(("no lookahead", ruled_out(prose, reasoning, counts.turns_with_calls)));
    }
    let extra = counts.actor_requests as i64 - counts.turns as i64;
    rows.push((
        "requests",
        format!(
            "{:.2} per turn ({extra:+} against serial)",
            summary.requests_per_turn.unwrap_or(0.0)
        ),
    ));
    rows.push((
        "guessed",
        format!(
            "{} of turns with calls at first try, {} in three",
            share(counts.top_1_hits, counts.turns_with_calls),
            share(counts.top_3_hits, counts.turns_with_calls)
        ),
    ));
    let (all, hidden) = (measures.tool_seconds, summary.tool_seconds_hidden);
    let hidden = if hidden.abs() < 0.05 { 0.0 } else { hidden };
    let wasted = (!setup.estimate)
        .then(|| format!("; {:.1} s spent on rejected guesses", counts.wasted_tool_seconds));
    rows.push((
        "tool time",
        format!("{all:.1} s, of which {hidden:.1} s hidden{}", wasted.unwrap_or_default()),
    ));
    rows.push((
        "accepts",
        format!(
            "{} ({} of calls); {} crossed another step's write",
            counts.calls_reused,
            share(counts.calls_reused, counts.calls),
            counts.accepts_crossing_writes
        ),
    ));
    rows.push(("rejects", by_reason(&counts.rejects)));
    rows.push(("run natively", by_reason(&counts.native_calls)));
    if setup.env == "proxy" {
        rows.push(("audited", "nothing: the client ran every call itself".into()));
    } else if summary.ending.is_some() && counts.audited + counts.unaudited == 0 {
        rows.push(("audited", "nothing; see --audit-rate".into()));
    } else if !setup.estimate {
        if measures.results_recorded > 0 {
            rows.push((
                "as recorded",
                format!("{} of {} results", measures.results_matching, measures.results_recorded),
            ));
        }
        rows.push((
            "audited",
            format!(
                "{} calls, of which {} differ between the arms; {} unaudited",
                counts.audited, counts.differences, counts.unaudited
            ),
        ));
        if !counts.excuses.is_empty() {
            rows.push(("excuses", by_reason(&counts.excuses)));
        }
        let bounds = [
            (summary.false_accept_bound_per_accept, "per accept"),
            (summary.false_accept_bound_without_excuses, "with no excuse"),
            (summary.false_accept_bound_per_task, "per task"),
        ];
        let bounds = bounds
            .iter()
            .filter_map(|(bound, what)| Some(format!("{:.2}% {what}", (*bound)? * 100.0)));
        let bounds = Vec::from_iter(bounds).join(", ");
        let bounds =
            if bounds.is_empty() { bounds } else { format!(" (95% upper bound {bounds})") };
        rows.push(("false accepts", format!("{}{bounds}", counts.false_accepts)));
    }
    if summary.failures > 0 {
        rows.push(("failed or skipped", summary.failures.to_string()));
    }
    // The shell service meets no model, and has no serial arm to audit with.
    if setup.env == "host" {
        rows.retain(|(label, _)| {
            !["tokens", "  of lookahead", "requests", "audited"].contains(label)
        });
    }
    let notes = summary.caveats().into_iter().map(|caveat| format!("\n{caveat}"));
    format!(
        "{}{}",
        plain(rows.into_iter().map(|(label, value)| [label.into(), value])),
        String::from_iter(notes)
    )
}

pub(crate) fn ruled_out(by_prose: u64, by_reasoning: u64, turns_with_calls: u64) -> String {
    format!(
        "of {turns_with_calls} turns with calls, prose ruled out {by_prose} and reasoning {by_reasoning}"
    )
}

pub(crate) fn plain<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).add_rows(rows);
    table.trim_fmt()
}

pub(crate) fn times(ratio: Option<f64>) -> String {
    ratio.map_or("none".into(), |ratio| format!("{ratio:.3}×"))
}

pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

fn by_reason(counts: &BTreeMap<String, u64>) -> String {
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let words = Vec::from_iter(counts.iter().map(|(reason, count)| format!("{count} {reason}")));
    if words.is_empty() {
        "none".into()
    } else {
        Vec::from_iter(words.chunks(4).map(|line| line.join(", "))).join(",\n")
    }
}

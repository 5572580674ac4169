//! Builds a table with a row of settings and figures for each replay.

use itertools::Itertools;
use runahead_runlog::{Row, Summary, Table};
use serde_json::{Value, json};

use crate::Replayed;
use crate::figures::interval;

/// Each column is a field of summary.json, or one that [`fields`] adds.
const COLUMNS: &str = "case preset drafter fidelity validator actor_slots tool_slots env estimate \
    contention token_ms trajectories failures turns calls speedup speedup_low speedup_high \
    speedup_of_worst_run ceiling requests_per_turn serial_tokens speculative_tokens top_1 top_3 \
    calls_reused serial_seconds speculative_seconds tool_seconds tool_seconds_hidden \
    tool_share_hidden wasted_tool_seconds macro_steps diverged speedup_without_diverged \
    false_accepts unaudited differences results_matching results_recorded speedup_by_model \
    speedup_by_outcome native_calls status tokens";

pub fn replay_table<'a>(replays: impl IntoIterator<Item = &'a Replayed>) -> Table {
    let mut table = Table::new(&Vec::from_iter(COLUMNS.split(' ')));
    for fields in replays.into_iter().map(fields) {
        table.rows.push(table.header.iter().map(|name| cell(&fields[name])).collect());
    }
    table
}

fn fields(Replayed { name, summary, rows, .. }: &Replayed) -> Value {
    let Summary { setup, counts, .. } = summary;
    let share = |hits: u64| json!(hits as f64 / counts.turns_scored as f64);
    let mut fields = json!(summary);
    fields["case"] = json!(name);
    fields["speedup_low"] = json!(interval(summary).map(|[low, _]| low));
    fields["speedup_high"] = json!(interval(summary).map(|[_, high]| high));
    fields["speedup_of_worst_run"] = json!(rows.iter().map(Row::speedup).reduce(f64::min));
    (fields["top_1"], fields["top_3"]) = (share(counts.top_1_hits), share(counts.top_3_hits));
    // Where nothing runs and nothing is audited, a zero would claim too much.
    fields["false_accepts"] = json!((!setup.estimate).then_some(counts.false_accepts));
    fields["wasted_tool_seconds"] = json!((!setup.estimate).then_some(counts.wasted_tool_seconds));
    fields
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Object(parts) => {
            parts.iter().map(|(name, part)| format!("{name} {}", cell(part))).join("; ")
        }
        _ if value.is_f64() => format!("{:.3}", value.as_f64().unwrap_or_default()),
        _ => value.to_string(),
    }
}

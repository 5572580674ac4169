//! Builds tables of runs and of decisions, and writes any table as CSV or Markdown.

use itertools::Itertools;
use runahead_trajectory::Call;
use serde::Serialize;

use crate::{Decision, Row};

/// A column has a name, and a function that makes its cell for an item.
type Column<T> = (&'static str, fn(&T) -> String);

/// A decision in a list that spans several runs comes with its run's id and its task.
#[derive(Serialize)]
pub struct ListedDecision {
    #[serde(flatten)]
    pub decision: Decision,
    pub run: String,
    pub task: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: &[&str]) -> Self {
        Self { header: header.iter().map(|&name| name.into()).collect(), rows: Vec::new() }
    }

    pub fn of_decisions(decisions: &[ListedDecision]) -> Self {
        let columns: &[Column<ListedDecision>] = &[
            ("run", |row| row.run.clone()),
            ("task", |row| row.task.clone()),
            ("at", |row| format!("{:.3}", row.decision.at)),
            ("step", |row| or_blank(row.decision.step)),
            ("speculation", |row| or_blank(row.decision.speculation)),
            ("decision", |row| <&str>::from(row.decision.kind).into()),
            ("reason", |row| or_blank(row.decision.reason.as_ref())),
            ("verdict", |row| or_blank(row.decision.verdict)),
            ("call", |row| call_text(&row.decision.call)),
            ("evidence", |row| row.decision.evidence.clone()),
        ];
        Self::of(decisions, columns)
    }

    /// Returns the table that is stored as tasks.csv.
    pub(crate) fn of_runs(rows: &[Row]) -> Self {
        let columns: &[Column<Row>] = &[
            ("id", |row| row.id.clone()),
            ("source", |row| row.identity.source.clone()),
            ("model", |row| or_blank(row.identity.model.as_ref())),
            ("domain", |row| or_blank(row.identity.domain.as_ref())),
            ("task", |row| row.identity.task.clone()),
            ("trial", |row| or_blank(row.identity.trial)),
            ("success", |row| or_blank(row.identity.success)),
            ("fold", |row| or_blank(row.identity.fold)),
            ("turns", |row| row.counts.turns.to_string()),
            ("calls", |row| row.counts.calls.to_string()),
            ("calls_reused", |row| row.counts.calls_reused.to_string()),
            ("serial_seconds", |row| format!("{:.6}", row.measures.serial_seconds)),
            ("speculative_seconds", |row| format!("{:.6}", row.measures.speculative_seconds)),
            ("speedup", |row| format!("{:.4}", row.speedup())),
            ("actor_requests", |row| row.counts.actor_requests.to_string()),
            ("tool_seconds", |row| format!("{:.6}", row.measures.tool_seconds)),
            ("tool_seconds_hidden", |row| {
                let saved = row.measures.tool_seconds - row.counts.tool_wait_seconds;
                format!("{:.6}", row.counts.hidden_part(saved))
            }),
            ("results_recorded", |row| row.measures.results_recorded.to_string()),
            ("results_matching", |row| row.measures.results_matching.to_string()),
            ("audited", |row| row.counts.audited.to_string()),
            ("noise", |row| row.counts.noise.to_string()),
            ("false_accepts", |row| row.counts.false_accepts.to_string()),
            ("unaudited", |row| row.counts.unaudited.to_string()),
            ("diverged", |row| row.counts.diverged.to_string()),
            ("serial_reward", |row| {
                or_blank(row.reward.map(|reward| format!("{:.6}", reward.serial)))
            }),
            ("speculative_reward", |row| {
                or_blank(row.reward.map(|reward| format!("{:.6}", reward.speculative)))
            }),
        ];
        Self::of(rows, columns)
    }

    fn of<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let row = |item| columns.iter().map(|(_, cell)| cell(item)).collect();
        let header = columns.iter().map(|&(name, _)| name.into()).collect();
        Self { header, rows: items.iter().map(row).collect() }
    }

    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in [&self.header].into_iter().chain(&self.rows) {
            let cells = row.iter().map(|cell| escape_formula(cell));
            writer.write_record(cells).expect("each row is as long as the header");
        }
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into()
    }

    pub fn to_markdown(&self) -> String {
        let line = |row: &Vec<_>| format!("| {} |\n", row.iter().map(escape_markdown).join(" | "));
        let rule = "|---".repeat(self.header.len()) + "|\n";
        [line(&self.header), rule].into_iter().chain(self.rows.iter().map(line)).collect()
    }
}

/// Returns a shell command as it was typed, and any other call with its tool's name.
pub fn call_text(call: &Call) -> String {
    let command = call.arguments()["command"].as_str().filter(|text| *call == Call::bash(text));
    command.map_or_else(|| call.to_string(), String::from)
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Puts a quote before text that starts like a formula, because a spreadsheet would run it.
fn escape_formula(cell: &str) -> String {
    let is_number = cell.starts_with('-') && cell.contains('.') && cell.parse::<f64>().is_ok();
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{cell}") } else { cell.into() }
}

fn escape_markdown(cell: impl AsRef<str>) -> String {
    let escape = |character: char| match character {
        '\n' => "<br>".into(),
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{character}"),
        _ if character.is_control() => " ".into(),
        _ => String::from(character),
    };
    cell.as_ref().chars().map(escape).collect()
}

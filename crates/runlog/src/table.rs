//! Rows of text, as CSV or Markdown.

use runahead_trajectory::Call;
use serde::Serialize;

use crate::{Decision, Row};

type Column<T> = (&'static str, fn(&T) -> String);

#[derive(Debug, Clone, Serialize)]
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(header: &[&str]) -> Self {
        Self { header: header.iter().map(|&it| it.into()).collect(), rows: Vec::new() }
    }

    /// Each comes with its run's id and its task.
    pub fn of_decisions(decisions: &[(String, String, Decision)]) -> Self {
        Self::of(
            decisions,
            &[
                ("run", |(run, ..)| run.clone()),
                ("task", |(_, task, _)| task.clone()),
                ("at", |(.., it)| format!("{:.3}", it.at)),
                ("step", |(.., it)| or_blank(it.step)),
                ("speculation", |(.., it)| or_blank(it.speculation)),
                ("decision", |(.., it)| <&str>::from(it.ruling).into()),
                ("reason", |(.., it)| or_blank(it.reason.as_ref())),
                ("verdict", |(.., it)| or_blank(it.verdict)),
                ("call", |(.., it)| call_text(&it.call)),
                ("evidence", |(.., it)| it.evidence.clone()),
            ],
        )
    }

    /// tasks.csv
    pub fn of_runs(rows: &[Row]) -> Self {
        Self::of(
            rows,
            &[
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
                    format!("{:.6}", row.measures.tool_seconds - row.counts.tool_wait_seconds)
                }),
                ("results_recorded", |row| row.measures.results_recorded.to_string()),
                ("results_matching", |row| row.measures.results_matching.to_string()),
                ("audited", |row| row.counts.audited.to_string()),
                ("noise", |row| row.counts.noise.to_string()),
                ("false_accepts", |row| row.counts.false_accepts.to_string()),
                ("unaudited", |row| row.counts.unaudited.to_string()),
                ("diverged", |row| row.counts.diverged.to_string()),
            ],
        )
    }

    fn of<T>(items: &[T], columns: &[Column<T>]) -> Self {
        let row = |item| columns.iter().map(|column| column.1(item)).collect();
        Self {
            header: columns.iter().map(|it| it.0.into()).collect(),
            rows: items.iter().map(row).collect(),
        }
    }

    pub fn to_csv(&self) -> String {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let mut rows = [&self.header].into_iter().chain(&self.rows);
        let written = rows.try_for_each(|row| writer.write_record(row.iter().map(|it| inert(it))));
        written.expect("each row is as long as the header");
        String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into()
    }

    pub fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let header = line(self.header.iter().map(|it| escaped(it)).collect());
        let rule = "|---".repeat(self.header.len()) + "|\n";
        let rows = self.rows.iter().map(|row| line(row.iter().map(|it| escaped(it)).collect()));
        [header, rule].into_iter().chain(rows).collect()
    }
}

/// A shell command as it was typed, and any other call with its tool's name.
pub fn call_text(call: &Call) -> String {
    let command = call.arguments()["command"].as_str().filter(|it| *call == Call::bash(it));
    command.map_or_else(|| call.to_string(), String::from)
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|it| it.to_string()).unwrap_or_default()
}

/// A spreadsheet would run text that starts like a formula.
fn inert(cell: &str) -> String {
    let is_number = cell.starts_with('-') && cell.contains('.') && cell.parse::<f64>().is_ok();
    let is_formula =
        cell.starts_with(['\t', '\r']) || cell.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number { format!("'{cell}") } else { cell.into() }
}

fn escaped(cell: &str) -> String {
    let escape = |it: char| match it {
        '\n' => "<br>".into(),
        '<' => "&lt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' => format!("\\{it}"),
        _ if it.is_control() => " ".into(),
        _ => String::from(it),
    };
    cell.chars().map(escape).collect()
}

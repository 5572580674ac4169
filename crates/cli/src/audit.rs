//! `runahead audit`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use runahead_runlog::recount;
use runahead_runlog::{Decision, Story, Teller};
use runahead_runlog::{Table, call_text};
use serde_json::{Value, json};

use crate::exit::Status;
use crate::table;
use crate::text::{print, say, warn};

const VERDICTS: [&str; 10] = [
    "accept",
    "reject",
    "native",
    "macro",
    "user",
    "same",
    "noise",
    "false_accept",
    "unaudited",
    "diverged",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder that `replay` or `demo` wrote
    dir: PathBuf,
    /// Print JSON: the fields of summary.json, `false_accept_list`, and with a filter `decisions`
    #[arg(long, group = "form")]
    json: bool,
    /// Print the decisions alone, as CSV
    #[arg(long, group = "form")]
    csv: bool,
    /// Print the decisions alone, as a Markdown table
    #[arg(long, group = "form")]
    markdown: bool,
    #[command(flatten, next_help_heading = "List the decisions that match (each is repeatable)")]
    filter: Filter,
}

#[derive(clap::Args)]
struct Filter {
    /// A task's name, or a run's id
    #[arg(long, value_name = "NAME")]
    task: Vec<String>,
    /// The verifier's decision, or the audit's verdict on it
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(VERDICTS))]
    verdict: Vec<String>,
    /// Why a speculation was rejected or a call ran natively, such as stale_content
    #[arg(long, value_name = "NAME")]
    reason: Vec<String>,
}

impl Filter {
    fn is_empty(&self) -> bool {
        self.task.is_empty() && self.verdict.is_empty() && self.reason.is_empty()
    }

    fn passes(&self, story: &Story, decision: &Decision) -> bool {
        let allows = |names: &[String], is_it: &dyn Fn(&str) -> bool| {
            names.is_empty() || names.iter().any(|name| is_it(name))
        };
        allows(&self.task, &|name| story.is_of(name))
            && allows(&self.reason, &|name| decision.reason.as_deref() == Some(name))
            && allows(&self.verdict, &|name| {
                decision.verdict == Some(name) || <&str>::from(decision.ruling) == name
            })
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let Arguments { dir, filter, .. } = arguments;
    let is_listing = arguments.csv || arguments.markdown || !filter.is_empty();
    let (mut teller, mut false_accepts, mut listed) = (Teller::default(), Vec::new(), Vec::new());
    let recount = recount(dir, |line| {
        let Some(story) = teller.add(line) else { return };
        for decision in &story.decisions {
            let entry = || (story.id.clone(), story.identity.task.clone(), decision.clone());
            false_accepts.extend((decision.verdict == Some("false_accept")).then(entry));
            listed.extend((is_listing && filter.passes(&story, decision)).then(entry));
        }
    })?;
    for name in &filter.task {
        let is_known = recount.rows.iter().any(|it| it.id == *name || it.identity.task == *name);
        ensure!(is_known, "{}: no run or task is called {name:?}; see tasks.csv", dir.display());
    }
    if arguments.json {
        let mut document = json!(recount.summary);
        document["matches_summary"] = recount.fault.is_none().into();
        document["false_accept_list"] = false_accepts.iter().map(as_json).collect();
        if is_listing {
            document["decisions"] = listed.iter().map(as_json).collect();
        }
        say(format_args!("{document:#}"));
    } else if arguments.csv || arguments.markdown {
        let table = Table::of_decisions(&listed);
        print(&if arguments.csv { table.to_csv() } else { table.to_markdown() });
    } else if is_listing {
        listed.iter().for_each(|entry| say(as_text(entry)));
        say(format_args!("{} decisions match", listed.len()));
    } else {
        say(table::closing(&recount.summary));
        false_accepts.iter().for_each(|entry| say(format_args!("\n{}", as_text(entry))));
    }
    recount.fault.iter().for_each(warn);
    let is_clean =
        false_accepts.is_empty() && recount.fault.is_none() && recount.summary.failures == 0;
    Ok(if is_clean { Status::Done } else { Status::Flawed })
}

fn as_json((run, task, decision): &(String, String, Decision)) -> Value {
    let mut entry = json!(decision);
    (entry["run"], entry["task"]) = (json!(run), json!(task));
    entry
}

fn as_text((run, _, decision): &(String, String, Decision)) -> String {
    let Decision { ruling, step, speculation, call, reason, verdict, evidence, .. } = decision;
    let what = match (verdict, reason) {
        (Some("false_accept"), _) => "false accept".into(),
        _ => {
            let words = [Some((*ruling).into()), reason.as_deref(), *verdict];
            Vec::from_iter(words.into_iter().flatten()).join(", ")
        }
    };
    let place = step.map(|it| format!(", step {it}"));
    let place = place.or(speculation.map(|it| format!(", speculation {it}"))).unwrap_or_default();
    format!("{what} in {run}{place}: {}\n  {evidence}", call_text(call))
}

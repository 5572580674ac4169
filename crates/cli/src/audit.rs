//! `runahead audit`

use std::path::PathBuf;

use anyhow::Result;
use runahead_analysis::{Line, Note, Record, Summary, Verdict};
use runahead_replay::{read_log, read_summary};
use serde_json::json;

use crate::text::say;
use crate::{Status, table};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder that `replay` or `demo` wrote
    dir: PathBuf,
    /// Print the recount as JSON: the fields of summary.json, and `false_accept_list`
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<Status> {
    let mut false_accepts: Vec<Line> = Vec::new();
    let (setup, tally) = read_log(&arguments.dir, |line| {
        if matches!(line.record, Record::Note(Note::Verdict { verdict: Verdict::FalseAccept, .. }))
        {
            false_accepts.push(line.clone());
        }
    })?;
    let recount = Summary::new(setup, &tally.rows, tally.failures);
    let mismatch = match read_summary(&arguments.dir)? {
        None => Some("there is no summary.json: the replay did not finish"),
        Some(mut stored) => {
            // The bootstrap's random numbers may differ between releases.
            stored.speedup_ci95 = recount.speedup_ci95;
            (stored != recount).then_some("summary.json does not match audit.jsonl")
        }
    };
    if arguments.json {
        let mut document = json!(recount);
        document["false_accept_list"] = json!(false_accepts);
        document["matches_summary"] = mismatch.is_none().into();
        say(format_args!("{document:#}"));
    } else {
        say(table::closing(&recount));
        for line in &false_accepts {
            if let Record::Note(Note::Verdict { step, call, evidence, .. }) = &line.record {
                say(format_args!(
                    "\nfalse accept in {}, step {step}: {call}\n  {evidence}",
                    line.run
                ));
            }
        }
    }
    mismatch.iter().for_each(|mismatch| eprintln!("{}: {mismatch}", arguments.dir.display()));
    Ok(if false_accepts.is_empty() && mismatch.is_none() { Status::Done } else { Status::Flawed })
}

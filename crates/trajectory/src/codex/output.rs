//! Recovers a tool's own output, status and duration from Codex's report of it.

use runahead_wire::json::Json;

use crate::Call;
use crate::conversation::Outcome;
use crate::timing::duration;

/// These tools do nothing but wait for the user's answer.
const QUESTIONS: [&str; 2] = ["request_user_input", "request_permissions"];

const HEADER_STARTS: [&str; 4] = ["Exit code: ", "Chunk ID: ", "Wall time", "Script "];
const MOST_HEADER_LINES: usize = 8;

pub(super) fn outcome(call: &Call, text: &str) -> Outcome {
    let outcome = from_json(text).or_else(|| from_header(text)).unwrap_or_else(|| {
        if is_declined(text) { Outcome::declined(text) } else { Outcome::new(text, None) }
    });
    let waited_for_user = outcome.waited_for_user || QUESTIONS.contains(&call.name());
    Outcome { waited_for_user, ..outcome }
}

fn is_declined(text: &str) -> bool {
    let last_line = text.rsplit('\n').next().unwrap_or_default();
    text == "aborted"
        || last_line.starts_with("aborted by user")
        || text.ends_with("rejected by user")
        || text.ends_with(r#"rejected by user\")" }"#)
}

/// Reads a report of the form `{"output": …, "metadata": {"exit_code": …, "duration_seconds": …}}`.
fn from_json(text: &str) -> Option<Outcome> {
    let report = text.starts_with('{').then(|| Json::parse(text).ok())??;
    let metadata = report.get("metadata")?;
    Some(Outcome {
        seconds: metadata["duration_seconds"].as_f64().and_then(duration),
        ..Outcome::new(report["output"].as_str()?, metadata["exit_code"].as_integer())
    })
}

/// Reads a report that has header lines, then the line `Output:`, and then the output.
fn from_header(text: &str) -> Option<Outcome> {
    HEADER_STARTS.iter().find(|start| text.starts_with(**start))?;
    let (mut rest, mut exit_code, mut seconds) = (text, None, None);
    for _ in 0..MOST_HEADER_LINES {
        let line;
        (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
        if line == "Output:" {
            return Some(Outcome { seconds, ..Outcome::new(rest, exit_code) });
        } else if let Some(time) = line.strip_prefix("Wall time") {
            let number = time.trim_start_matches([':', ' ']).trim_end_matches(" seconds");
            seconds = number.parse().ok().and_then(duration);
        } else if let Some(code) =
            line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code "))
        {
            exit_code = code.parse().ok();
        } else if line == "Script failed" {
            exit_code = Some(1);
        }
    }
    None
}

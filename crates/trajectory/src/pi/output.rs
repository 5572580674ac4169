//! Recovers a command's own output, status and duration from the report of pi or OpenClaw.

use runahead_wire::json::Json;
use runahead_wire::message::ToolResult;

use crate::Call;
use crate::conversation::{Outcome, TIMED_OUT};
use crate::timing::duration;

pub(super) fn outcome(call: &Call, result: &ToolResult, details: &Json) -> Outcome {
    let (text, flagged) = (&*result.text, result.is_error.then_some(1));
    if !matches!(call.name(), "bash" | "exec") {
        return Outcome::new(text, flagged);
    }
    let stated_code = details["exitCode"].as_integer();
    let (before, last) = text.rsplit_once("\n\n").unwrap_or(("", text));
    // A command that succeeded may print such a line itself.
    let has_failed = result.is_error || stated_code.is_some_and(|code| code != 0);
    let status = if has_failed { last.trim_matches(['(', ')']) } else { "" };
    let (output, exit_code) = match status.strip_prefix("Command exited with code ") {
        Some(code) => (before, code.parse().ok().or(flagged)),
        None if status.starts_with("Command timed out after ") => (before, Some(TIMED_OUT)),
        None if status == "Command aborted" => return Outcome::declined(before),
        // OpenClaw leaves a long command running, or waits for the user to approve one.
        None if details.has("status") => (text, stated_code.or(flagged)),
        None => (text, flagged.or(Some(0))),
    };
    let seconds = details["durationMs"].as_f64().and_then(|ms| duration(ms / 1000.0));
    Outcome {
        seconds,
        ..Outcome::new(if output == "(no output)" { "" } else { output }, exit_code)
    }
}

//! Recovers a command's own output from the message that reported it.

use super::schema::Extra;
use crate::conversation::TIMED_OUT;
use crate::{Call, Observation};

const SUBMIT_MARKERS: [&str; 2] =
    ["COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT"];

/// Returns the result in a message, if it holds the raw output or follows a stock template.
pub(super) fn result(message: &str, extra: &Extra) -> Option<Observation> {
    let mut result = match &extra.raw_output {
        Some(output) => observation(output, extra.returncode),
        None => finished(message).or_else(|| timed_out(message))?,
    };
    if extra.exception_info.as_ref().is_some_and(|info| info.contains("timed out")) {
        result.exit_code = Some(TIMED_OUT);
    }
    Some(result)
}

/// Restores the output of a submission, which the log keeps without the marker line that announced
/// it.
pub(super) fn submission(call: &Call, submitted: &str) -> Option<Observation> {
    let marker = submit_marker(call.arguments_text())?;
    Some(observation(&format!("{marker}\n{submitted}"), Some(0)))
}

pub(super) fn submit_marker(text: &str) -> Option<&'static str> {
    SUBMIT_MARKERS.into_iter().find(|marker| text.contains(marker))
}

fn finished(message: &str) -> Option<Observation> {
    let (code, body) = message.strip_prefix("<returncode>")?.split_once("</returncode>\n")?;
    let whole = || body.strip_prefix("<output>\n")?.trim_end().strip_suffix("</output>");
    let output = whole().map(str::to_owned).or_else(|| head_and_tail(body));
    Some(observation(output.as_deref().unwrap_or(body), code.parse().ok()))
}

fn head_and_tail(body: &str) -> Option<String> {
    let (_warning, rest) = body.split_once("<output_head>\n")?;
    let (head, rest) = rest.split_once("\n</output_head>\n<elided_chars>\n")?;
    let (count, rest) = rest.split_once(" characters elided\n</elided_chars>\n<output_tail>\n")?;
    let (tail, _) = rest.rsplit_once("\n</output_tail>")?;
    Some(format!("{head}\n[... {count} characters elided ...]\n{tail}"))
}

fn timed_out(message: &str) -> Option<Observation> {
    let rest = message.strip_prefix("The last command <command>")?;
    let (_command, rest) = rest.split_once("</command> timed out")?;
    let whole = || Some(rest.split_once("<output>\n")?.1.rsplit_once("\n</output>")?.0.to_owned());
    Some(observation(&head_and_tail(rest).or_else(whole).unwrap_or_default(), Some(TIMED_OUT)))
}

fn observation(output: &str, exit_code: Option<i32>) -> Observation {
    Observation { content: output.into(), exit_code }
}

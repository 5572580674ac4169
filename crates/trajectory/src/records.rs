//! Splits a log into records: a document, the items of a list, or the lines of JSONL.

use runahead_wire::json::{Invalid, Json};
use serde::de::IgnoredAny;

use crate::error::Cause;
use crate::mini_swe_agent;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Visits each record, holding one line of JSONL at a time. Returns the number of the last line if
/// that line was cut off and so left out.
pub(crate) fn visit_records(
    text: &str,
    mut visit: impl FnMut(&Json) -> Result<(), Invalid>,
) -> Result<Option<usize>, Cause> {
    // Files that were joined have a mark at the start of each.
    let lines = text.lines().map(|line| line.trim_start_matches(BYTE_ORDER_MARK));
    let mut lines = (1..).zip(lines).filter(|(_, line)| !line.trim().is_empty());
    let (first @ (_, first_line), second) = (lines.next().ok_or(Cause::Empty)?, lines.next());

    if second.is_none() || !is_whole(first_line) {
        match Json::parse(text.trim_start_matches(BYTE_ORDER_MARK)) {
            Ok(document) => return Ok(visit_document(&document, visit).map(|()| None)?),
            // The text is JSONL whose first line is the bad one.
            Err(_) if second.is_some_and(|(_, line)| line.starts_with('{') && is_whole(line)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let mut lines = [first].into_iter().chain(second).chain(lines).peekable();
    while let Some((number, line)) = lines.next() {
        let visited = match Json::parse(line) {
            Ok(record) if record.is_object() || record.is_list() => {
                visit(&record).map_err(Cause::from)
            }
            Ok(_) => Err(Invalid::new("", "expected an object").into()),
            Err(error) if error.is_eof() && lines.peek().is_none() => return Ok(Some(number)),
            Err(error) => Err(Cause::of_line(error)),
        };
        visited.map_err(|cause| Cause::InLine(number, Box::new(cause)))?;
    }
    Ok(None)
}

fn visit_document(
    document: &Json,
    mut visit: impl FnMut(&Json) -> Result<(), Invalid>,
) -> Result<(), Invalid> {
    // Only as a whole can mini-swe-agent's list be told from any other list of messages.
    if document.is_list() && !mini_swe_agent::recognises(document) {
        document.each("", visit)
    } else {
        visit(document)
    }
}

fn is_whole(line: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(line).is_ok()
}

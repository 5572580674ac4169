//! Finds the calls and results that other harnesses keep outside ATIF's fields for them.

use serde_json::{Map, Value, json};

use super::schema::{Results, Step, ToolCall};
use crate::messages::text_calls;
use crate::task::RunSink;
use crate::{Call, Speaker};

/// Terminus types into a terminal with this tool, and one screen is the result of a whole turn.
const KEYSTROKES: &str = "bash_command";

/// Moves each call and result to where runahead's own ATIF would have it.
pub(super) fn normalise(steps: Vec<(usize, Step)>, runs: &mut RunSink) -> Vec<(usize, Step)> {
    let mut normal: Vec<(usize, Step)> = Vec::new();
    for (index, mut step) in steps {
        if step.source == Speaker::Actor && step.is_copied_context != Some(true) {
            if let Some((_, asking)) =
                normal.last_mut().filter(|(_, last)| only_answers(&step, last))
            {
                let results = step.observation.into_iter().flat_map(|observed| observed.results);
                asking
                    .observation
                    .get_or_insert(Results { results: Vec::new() })
                    .results
                    .extend(results);
                continue;
            }
            take_calls_from_text(&mut step);
            give_screen_to_last_command(&mut step);
            let is_stray = calls(&step).is_empty() && result_count(&step) > 0;
            runs.not_understood("an agent step with a result and no call", is_stray.into());
        }
        normal.push((index, step));
    }
    normal
}

fn calls(step: &Step) -> &[ToolCall] {
    step.tool_calls.as_deref().unwrap_or_default()
}

fn result_count(step: &Step) -> usize {
    step.observation.as_ref().map_or(0, |observed| observed.results.len())
}

/// Returns whether a step is no reply of the model, but the result of the step before it. Such a
/// step makes no call, or repeats the one that it answers.
fn only_answers(step: &Step, before: &Step) -> bool {
    let is_repeated = |call: &ToolCall| {
        calls(before).iter().any(|earlier| {
            earlier.tool_call_id == call.tool_call_id && earlier.arguments == call.arguments
        })
    };
    let has_used_model = step.metrics.is_some_and(|usage| usage.completion_tokens > Some(0));
    result_count(before) < calls(before).len()
        && result_count(step) > 0
        && calls(step).iter().all(is_repeated)
        && (!has_used_model || step.metrics == before.metrics)
        && text_calls::split(&step.message.0).is_none()
}

fn take_calls_from_text(step: &mut Step) {
    if !calls(step).is_empty() {
        return;
    }
    let text = &step.message.0;
    let written = text_calls::split(text).map(|(prose, calls)| (prose.to_owned(), calls));
    let Some((prose, calls)) = written.or_else(|| terminus_reply(text)) else { return };
    let describe = |call: Call| ToolCall {
        tool_call_id: None,
        function_name: call.name().into(),
        arguments: call.arguments().as_object().cloned().unwrap_or_default(),
        extra: None,
    };
    (step.message.0, step.tool_calls) = (prose, Some(calls.into_iter().map(describe).collect()));
}

/// Reads a reply of Terminus that was stored raw. It is JSON with an analysis, a plan and commands.
fn terminus_reply(text: &str) -> Option<(String, Vec<Call>)> {
    let reply: Map<String, Value> =
        serde_json::from_str(text.get(text.find('{')?..=text.rfind('}')?)?).ok()?;
    let commands = reply.get("commands")?.as_array()?.iter();
    let typed =
        commands.map(|keys| keys.get("keystrokes").map(|_| Call::new(KEYSTROKES, keys.clone())));
    let mut calls = typed.collect::<Option<Vec<_>>>()?;
    let is_complete = reply.get("task_complete").is_some_and(|flag| *flag == true);
    calls.extend(is_complete.then(|| Call::new("mark_task_complete", json!({}))));
    let prose = ["analysis", "plan"].iter().filter_map(|key| reply.get(*key)?.as_str());
    Some((Vec::from_iter(prose).join("\n"), calls))
}

fn give_screen_to_last_command(step: &mut Step) {
    let last = step.tool_calls.iter_mut().flatten().rfind(|call| call.function_name == KEYSTROKES);
    let results = step.observation.as_mut().map(|observed| &mut observed.results[..]);
    if let (Some(last), Some([screen])) = (last, results)
        && screen.source_call_id.is_none()
    {
        screen.source_call_id = Some(last.tool_call_id.get_or_insert_default().clone());
    }
}

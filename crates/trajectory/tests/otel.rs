//! The reader of OpenTelemetry's spans for generative AI.

mod common;

use common::{
    calls, jsonl, model_milliseconds, read_sample, reasoned, results, sample_text, timeline,
    tokens, tool_milliseconds, tool_seconds, warnings,
};
use runahead_trajectory::Speaker::{Actor, System, User};
use runahead_trajectory::read_str;
use serde_json::{Value, json};

/// Makes a span from its id, its parent's, its first and last second, and attributes of `gen_ai`.
fn span(id: &str, parent: &str, [start, end]: [u64; 2], attributes: Value) -> Value {
    let attribute = |(key, value)| json!({"key": format!("gen_ai.{key}"), "value": typed(value)});
    let attributes = Vec::from_iter(attributes.as_object().unwrap().iter().map(attribute));
    json!({"traceId": "t", "spanId": id, "parentSpanId": parent, "attributes": attributes,
        "startTimeUnixNano": start * 1_000_000_000, "endTimeUnixNano": end * 1_000_000_000})
}

fn typed(value: &Value) -> Value {
    let field = |(key, value)| json!({"key": key, "value": typed(value)});
    match value {
        Value::Array(items) => {
            json!({"arrayValue": {"values": Vec::from_iter(items.iter().map(typed))}})
        }
        Value::Object(all) => {
            json!({"kvlistValue": {"values": Vec::from_iter(all.iter().map(field))}})
        }
        Value::Number(number) => json!({"intValue": number.to_string()}),
        text => json!({"stringValue": text}),
    }
}

fn export(spans: &[Value]) -> String {
    jsonl(&[json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})])
}

fn chat(parts: Value) -> Value {
    json!({"operation.name": "chat", "output.messages": [{"role": "assistant", "parts": parts}]})
}

fn tool(name: &str) -> Value {
    json!({"operation.name": "execute_tool", "tool.name": name, "tool.call.result": {"lid": 1}})
}

#[test]
fn both_libraries_give_the_scripts_conversation() {
    for name in ["otlp-pydantic-ai.jsonl", "otlp-openai.jsonl"] {
        let run = read_sample(name, "otlp");
        let turns = Vec::from_iter(run.turns.iter().map(|turn| (turn.speaker, &turn.text[..])));
        let opening =
            [(System, "Use the shell."), (User, "Make check.sh pass."), (Actor, "Looking.")];
        assert_eq!(turns, [&opening[..], &[(Actor, ""), (Actor, "The lid is shut.")]].concat());
        assert_eq!(calls(&run)[1], r#"bash({"command":"cat kettle.conf"})"#);
        assert_eq!(
            results(&run),
            [("the lid is open\n", None), ("lid=open\n", None), ("ok\n", None)]
        );
        assert_eq!(tokens(&run), [(100, 20), (200, 21), (300, 22)]);
        assert_eq!(run.model.unwrap(), "scripted");
    }
}

#[test]
fn a_tool_takes_its_own_span_or_else_the_gap_between_requests() {
    let run = read_sample("otlp-pydantic-ai.jsonl", "otlp");
    assert_eq!(reasoned(&run), [true, false, false]);
    assert_eq!(model_milliseconds(&run), [564, 517, 523].map(Some));
    assert_eq!(tool_milliseconds(&run), [1021, 0, 1010].map(Some));
    let run = read_sample("otlp-openai.jsonl", "otlp");
    assert_eq!(tool_milliseconds(&run), [1040, 0, 1040].map(Some));
}

#[test]
fn the_order_of_batches_and_a_batch_sent_twice_change_nothing() {
    let text = sample_text("otlp-pydantic-ai.jsonl");
    let changed = Vec::from_iter(text.lines().rev().chain(text.lines())).join("\n");
    assert_eq!(read_str(&changed, "log").unwrap(), read_str(&text, "log").unwrap());
}

#[test]
fn conversations_at_once_with_the_same_call_ids_stay_apart() {
    let first = sample_text("otlp-pydantic-ai.jsonl");
    let second = first.replace(r#""traceId":""#, r#""traceId":"0"#).replace("lid=open", "lid=off");
    let runs = read_str(&(first + &second), "log").unwrap();
    let reads = Vec::from_iter(runs.iter().map(|run| (calls(run).len(), results(run)[1].0)));
    assert_eq!(reads, [(3, "lid=open\n"), (3, "lid=off\n")]);
}

#[test]
fn an_agent_within_a_tool_is_a_run_and_a_request_within_a_request_is_not() {
    let ask = json!([{"type": "tool_call", "name": "ask", "arguments": {"about": "lid"}}]);
    let say = json!([{"type": "text", "content": "Shut."}]);
    let mut failed = span("failed", "", [9, 10], json!({"operation.name": "chat"}));
    failed["status"] = json!({"code": 2});
    let text = export(&[
        span("outer", "", [1, 3], chat(ask.clone())),
        span("inner", "outer", [1, 3], chat(ask)),
        span("ask", "", [3, 9], tool("ask")),
        span("loop", "loop", [4, 8], json!({})),
        span("agent", "ask", [4, 8], json!({"operation.name": "invoke_agent"})),
        span("wrapper", "agent", [4, 8], json!({})),
        span("asked", "wrapper", [4, 8], chat(say.clone())),
        failed,
        span("last", "loop", [10, 11], chat(say)),
    ]);
    let runs = read_str(&text, "log").unwrap();
    let timelines = Vec::from_iter(runs.iter().map(timeline));
    assert_eq!(timelines, [vec![(Actor, Some(2.0)), (Actor, Some(1.0))], vec![(Actor, Some(4.0))]]);
    assert_eq!(calls(&runs[0]), [r#"ask({"about":"lid"})"#]);
    assert_eq!(tool_seconds(&runs[0]), [Some(0.0)]);
    assert_eq!(results(&runs[0]), [(r#"{"lid":1}"#, None)]);
}

#[test]
fn spans_without_content_keep_their_times_and_say_what_they_lack() {
    let mut failed = span("b", "", [3, 9], tool("boil"));
    failed["status"] = json!({"code": "STATUS_CODE_ERROR"});
    let text = export(&[
        span("early", "", [0, 1], tool("fill")),
        span("a", "", [1, 3], json!({"operation.name": "chat"})),
        failed,
        span(
            "c",
            "",
            [9, 10],
            chat(json!([{"type": "tool_call", "name": "pour"}, {"type": "spell"}])),
        ),
        span("d", "", [10, 11], json!({"prompt.0.role": "user"})),
    ]);
    let run = &read_str(&text, "log").unwrap()[0];
    assert_eq!(calls(run), ["boil({})", "pour({})"]);
    assert_eq!((tool_seconds(run), results(run)[0].1), (vec![Some(6.0), None], Some(1)));
    assert_eq!(
        warnings(text),
        ["not understood: a call whose arguments were not recorded (1), \
          a part of type \"spell\" (1), a request without gen_ai.operation.name (1), \
          a request without readable gen_ai.output.messages (1), a result that answers no call (1)"]
    );
}

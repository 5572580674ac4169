use runahead_models::Api::Responses;
use runahead_models::Stop;
use runahead_wire::Call;
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn delta(kind: &str, index: u64, delta: &str) -> Value {
    json!({ "type": format!("response.{kind}.delta"), "output_index": index, "delta": delta })
}

pub(crate) fn item(stage: &str, index: u64, item: Value) -> Value {
    json!({ "type": format!("response.output_item.{stage}"), "output_index": index, "item": item })
}

#[tokio::test]
async fn streamed_and_plain_answers_agree_and_reasoning_goes_back_in_place() {
    let thought = |secret: Value| json!({ "type": "reasoning", "id": "rs", "summary": [], "encrypted_content": secret });
    let output = [
        thought("A".into()),
        json!({ "type": "message", "content": [{ "type": "output_text", "text": "hi" }] }),
        thought(Value::Null),
        thought("B".into()),
        json!({ "type": "function_call", "call_id": "server", "name": "bash", "arguments": LS }),
        thought("followed by nothing".into()),
    ];
    let counts = json!({ "input_tokens": 9, "output_tokens": 4, "input_tokens_details": { "cached_tokens": 6 } });
    let response =
        json!({ "status": "completed", "error": null, "output": output, "usage": counts });
    let done = |index: usize| item("done", index as u64, output[index].clone());
    let events = [
        delta("reasoning_summary_text", 0, "hm"),
        done(0),
        delta("output_text", 1, "hi"),
        done(1),
        done(2),
        done(3),
        item("added", 4, json!({ "type": "function_call", "name": "bash", "arguments": "" })),
        delta("function_call_arguments", 4, &LS[..5]),
        delta("function_call_arguments", 4, &LS[5..]),
        done(4),
        done(5),
        json!({ "type": "response.completed", "response": response }),
    ];
    let streamed = play(Responses, Script::events(&events)).await;
    assert_eq!(streamed.progress, ["hm", "hi", LS_READY]);
    assert_eq!(streamed.result, play(Responses, Script::body(200, response)).await.result);

    let answer = streamed.result.unwrap();
    assert_eq!(answer.usage, usage(9, 6, 4));
    let input = json!([
        { "type": "reasoning", "summary": [], "encrypted_content": "A" },
        { "role": "assistant", "content": "hi" },
        { "type": "reasoning", "summary": [], "encrypted_content": "B" },
        { "type": "function_call", "call_id": "c00000000", "name": "bash", "arguments": LS },
        { "type": "function_call_output", "call_id": "c00000000", "output": "ok" },
    ]);
    assert_eq!(passed_back(Responses, &answer), input);
}

#[tokio::test]
async fn an_incomplete_response_keeps_its_cut_arguments() {
    for (reason, stop) in [("max_output_tokens", Stop::Length), ("content_filter", Stop::Refusal)] {
        let events = [
            item("done", 0, json!({ "type": "function_call", "name": "f", "arguments": "{\"a" })),
            json!({ "type": "response.incomplete", "response": { "incomplete_details": { "reason": reason } } }),
        ];
        let answer = answer(Responses, &events).await;
        assert_eq!((answer.stop, answer.calls), (stop, vec![Call::new("f", json!("{\"a"))]));
    }
}

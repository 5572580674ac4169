use runahead_models::Api::{Chat, Messages};
use runahead_models::Stop;
use runahead_wire::Call;
use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn block(index: u64, start: Value, deltas: &[Value]) -> Vec<Value> {
    let mut events =
        vec![json!({ "type": "content_block_start", "index": index, "content_block": start })];
    events.extend(
        deltas
            .iter()
            .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
    );
    events.push(json!({ "type": "content_block_stop", "index": index }));
    events
}

pub(crate) fn tool_use(index: u64, name: &str, pieces: &[&str]) -> Vec<Value> {
    let deltas =
        pieces.iter().map(|piece| json!({ "type": "input_json_delta", "partial_json": piece }));
    let start = json!({ "type": "tool_use", "id": "c00000000", "name": name, "input": {} });
    block(index, start, &Vec::from_iter(deltas))
}

pub(crate) fn end(reason: &str) -> Vec<Value> {
    let usage = json!({ "input_tokens": null, "output_tokens": 4 });
    vec![
        json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

#[tokio::test]
async fn streamed_and_plain_answers_agree_and_thinking_goes_back_in_place() {
    let content = json!([
        { "type": "thinking", "thinking": "hm", "signature": "S" },
        { "type": "text", "text": "hi" },
        { "type": "redacted_thinking", "data": "R" },
        { "type": "tool_use", "id": "c00000000", "name": "bash", "input": { "command": "ls" } },
    ]);
    let mut counts = json!({ "input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 6 });
    let thinking = [
        json!({ "type": "thinking_delta", "thinking": "hm" }),
        json!({ "type": "signature_delta", "signature": "S" }),
    ];
    let events = [
        vec![json!({ "type": "message_start", "message": { "usage": counts } })],
        block(0, json!({ "type": "thinking", "thinking": "" }), &thinking),
        block(
            1,
            json!({ "type": "text", "text": "" }),
            &[json!({ "type": "text_delta", "text": "hi" })],
        ),
        block(2, content[2].clone(), &[]),
        tool_use(3, "bash", &["", &LS[..5], &LS[5..]]),
        end("tool_use"),
    ];
    let streamed = play(Messages, Script::events(&events.concat())).await;
    assert_eq!(streamed.progress, ["hm", "hi", LS_READY]);
    counts["output_tokens"] = 4.into();
    let plain = json!({ "content": content, "stop_reason": "tool_use", "usage": counts });
    assert_eq!(streamed.result, play(Messages, Script::body(200, plain)).await.result);

    let answer = streamed.result.unwrap();
    assert_eq!(answer.usage, usage(9, 6, 4));
    assert_eq!(passed_back(Messages, &answer)[0]["content"], content);
    assert!(!passed_back(Chat, &answer).to_string().contains("thinking"));
}

#[tokio::test]
async fn empty_and_cut_arguments_can_be_passed_back() {
    let events = [tool_use(0, "f", &[""]), tool_use(1, "g", &["{\"a"]), end("max_tokens")];
    let answer = answer(Messages, &events.concat()).await;
    assert_eq!(answer.calls, [Call::new("f", json!({})), Call::new("g", json!("{\"a"))]);
    assert_eq!(
        passed_back(Messages, &answer)[0]["content"][1]["input"],
        json!({ "invalid_arguments": "{\"a" })
    );
}

#[tokio::test]
async fn stop_reasons_and_unsigned_thinking() {
    let reasons = [
        ("end_turn", Stop::Done),
        ("max_tokens", Stop::Length),
        ("model_context_window_exceeded", Stop::Length),
        ("refusal", Stop::Refusal),
    ];
    for (reason, stop) in reasons {
        let unsigned =
            block(0, json!({ "type": "thinking", "thinking": "hm", "signature": "" }), &[]);
        let answer = answer(Messages, &[unsigned, end(reason)].concat()).await;
        assert_eq!((answer.stop, answer.reasoning), (stop, None));
    }
}

#[tokio::test]
async fn a_stream_that_the_server_gave_up_on_is_asked_for_again() {
    for reason in ["schema_enforcement_failed", "server_timeout"] {
        let void = Script::events(&[tool_use(0, "f", &["{}"]), end(reason)].concat());
        let server = Server::start([void, Script::events(&sample(Messages))]);
        let outcome = ask(endpoint(Messages, &server.url), true).await;
        assert_eq!((outcome.result.unwrap().calls, outcome.waits.len()), (vec![ls()], 1));
    }
}

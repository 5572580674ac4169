use runahead_models::*;
use serde_json::{Value, json};

use crate::support::*;

fn history() -> Vec<Message> {
    let turn = |text: &str, is_error| Message::Assistant {
        text: " ".into(),
        reasoning: None,
        actions: vec![(ls(), ToolResult { call_id: None, text: text.into(), is_error })],
    };
    vec![
        Message::User("a".into()),
        Message::User("b".into()),
        turn("", true),
        turn("x", false),
        Message::User("c".into()),
    ]
}

fn body(api: Api, mode: Mode, messages: &[Message]) -> Value {
    let tools = [Tool {
        name: "bash".into(),
        description: "d".into(),
        parameters: json!({ "type": "object" }),
    }];
    body_of(
        endpoint(api, "http://localhost"),
        &Prompt { system: "s", tools: &tools, messages, mode },
    )
}

#[test]
fn chat_body() {
    let turn = |id| {
        let call = json!({ "id": id, "type": "function", "function": { "name": "bash", "arguments": LS } });
        json!({ "role": "assistant", "content": null, "tool_calls": [call] })
    };
    let function =
        json!({ "name": "bash", "description": "d", "parameters": { "type": "object" } });
    let expected = json!({
        "model": "m", "stream": true, "stream_options": { "include_usage": true },
        "tools": [{ "type": "function", "function": function }],
        "messages": [
            { "role": "system", "content": "s" },
            { "role": "user", "content": "a\n\nb" },
            turn("c00000000"),
            { "role": "tool", "tool_call_id": "c00000000", "content": "(empty)" },
            turn("c00000001"),
            { "role": "tool", "tool_call_id": "c00000001", "content": "x" },
            { "role": "user", "content": "c" },
        ],
    });
    assert_eq!(body(Api::Chat, Mode::Free, &history()), expected);
}

#[test]
fn responses_body() {
    let tool = json!({ "type": "function", "name": "bash", "description": "d", "parameters": { "type": "object" }, "strict": false });
    let expected = json!({
        "model": "m", "stream": true, "store": false, "include": ["reasoning.encrypted_content"],
        "instructions": "s", "tools": [tool], "input": [{ "role": "user", "content": "a" }],
    });
    assert_eq!(body(Api::Responses, Mode::Free, &history()[..1]), expected);
}

#[test]
fn messages_body() {
    let cache = json!({ "type": "ephemeral" });
    let turn = |id| {
        let call =
            json!({ "type": "tool_use", "id": id, "name": "bash", "input": { "command": "ls" } });
        json!({ "role": "assistant", "content": [call] })
    };
    let expected = json!({
        "model": "m", "stream": true, "max_tokens": 64_000,
        "system": [{ "type": "text", "text": "s", "cache_control": cache }],
        "tools": [{ "name": "bash", "description": "d", "input_schema": { "type": "object" } }],
        "messages": [
            { "role": "user", "content": [{ "type": "text", "text": "a" }, { "type": "text", "text": "b" }] },
            turn("c00000000"),
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "c00000000", "content": "(empty)", "is_error": true, "cache_control": cache },
            ] },
            turn("c00000001"),
            { "role": "user", "content": [
                { "type": "tool_result", "tool_use_id": "c00000001", "content": "x", "is_error": false },
                { "type": "text", "text": "c", "cache_control": cache },
            ] },
        ],
    });
    assert_eq!(body(Api::Messages, Mode::Free, &history()), expected);
}

#[test]
fn a_longer_history_keeps_the_prefix() {
    for (api, field) in APIS.into_iter().zip(["messages", "input", "messages"]) {
        // Breakpoints move, and are no part of what is cached.
        let [short, long] = [3, 5].map(|length| {
            let sent = body(api, Mode::Free, &history()[..length])[field].to_string();
            sent.replace(r#""cache_control":{"type":"ephemeral"},"#, "")
                .replace(r#","cache_control":{"type":"ephemeral"}"#, "")
        });
        assert!(long.starts_with(short.strip_suffix(']').unwrap()), "{short}\n{long}");
    }
}

#[test]
fn modes_change_the_choice_and_keep_the_tools() {
    for (api, none) in
        APIS.into_iter().zip([json!("none"), json!("none"), json!({ "type": "none" })])
    {
        let mut expected = body(api, Mode::Free, &[]);
        expected["tool_choice"] = none;
        assert_eq!(body(api, Mode::TextOnly, &[]), expected);
        let bare = body_of(
            endpoint(api, "http://localhost"),
            &Prompt { mode: Mode::TextOnly, ..prompt(&[]) },
        );
        assert_eq!(
            ["tools", "tool_choice", "system", "instructions"].map(|field| bare.get(field)),
            [None; 4]
        );
    }
    let probe = body(Api::Chat, Mode::Probe, &[]);
    let fields =
        ["tool_choice", "logprobs", "stream", "stream_options"].map(|field| probe.get(field));
    assert_eq!(fields, [Some(&json!("required")), Some(&json!(true)), None, None]);
}

#[test]
fn the_token_limit_has_the_name_that_the_server_knows() {
    let cases = [
        (Api::Chat, "https://api.openai.com/v1", "max_completion_tokens"),
        (Api::Chat, "http://localhost", "max_tokens"),
        (Api::Responses, "http://localhost", "max_output_tokens"),
        (Api::Messages, "http://localhost", "max_tokens"),
    ];
    for (api, url, name) in cases {
        let body = body_of(Endpoint { max_tokens: Some(77), ..endpoint(api, url) }, &prompt(&[]));
        let limits = body.as_object().unwrap().iter().filter(|(_, value)| **value == 77);
        assert_eq!(Vec::from_iter(limits.map(|(name, _)| name)), [name]);
    }
}

#[test]
fn the_extra_body_adds_replaces_and_removes() {
    let extra_body =
        serde_json::from_value(json!({ "seed": 1, "model": "n", "stream_options": null })).unwrap();
    let body =
        body_of(Endpoint { extra_body, ..endpoint(Api::Chat, "http://localhost") }, &prompt(&[]));
    assert_eq!(body, json!({ "seed": 1, "model": "n", "stream": true, "messages": [] }));
}

#[tokio::test]
async fn a_model_that_refuses_encrypted_reasoning_is_not_asked_for_it_again() {
    let refusal =
        json!({ "error": { "message": "Encrypted content is not supported with this model." } });
    let answer = || Script::events(&sample(Api::Responses));
    let server = Server::start([Script::body(400, refusal), answer(), answer()]);
    let client = Client::new(endpoint(Api::Responses, &server.url)).unwrap();
    for _ in 0..2 {
        client.send(&client.request(&prompt(&[])), false, |_| {}).await.unwrap();
    }
    let bodies = server.requests().into_iter().map(|(_, body)| String::from_utf8(body).unwrap());
    assert_eq!(Vec::from_iter(bodies.map(|body| body.contains("include"))), [true, false, false]);
}

//! A relay reads another program's exchange, and predicts that program's next request.

use runahead_wire::*;
use serde_json::{Value, json};

const START: &str =
    r#"{"tools": [{"z": 1.50, "a": 2}], "messages": [{"role":"user","content":"Go"}"#;

fn parse(api: Api, body: &str) -> RequestBody {
    RequestBody::parse(api, body.as_bytes(), |_, _| {}).unwrap()
}

#[test]
fn an_appended_turn_has_the_id_that_the_answer_got_and_the_rest_keeps_its_bytes() {
    let function = json!({ "name": "bash", "arguments": r#"{"command": "ls"}"# });
    let chat = json!({ "choices": [{ "message": { "tool_calls": [{ "id": "a", "function": function }] } }] });
    let block =
        json!({ "type": "tool_use", "id": "a", "name": "bash", "input": { "command": "ls" } });
    for (api, body, id_path) in [
        (Api::Chat, chat, "/choices/0/message/tool_calls/0/id"),
        (Api::Messages, json!({ "content": [block] }), "/content/0/id"),
    ] {
        let request = parse(api, &format!("{START}]}}"));
        let body = IdRewriter::new(api, request.prefix).rename(&body.to_string(), || true).unwrap();
        let answer = Reader::new(api).whole(body.as_bytes()).unwrap();
        let actions = vec![(&answer.calls[0], "a.txt")];
        let turn = AppendedTurn { text: "", reasoning: None, actions, delivered: None };
        let next =
            MessageFormat::new(api, "http://localhost").append(&request, &[turn]).unwrap().body;
        assert!(next.starts_with(START), "{next}");

        let messages = Vec::from_iter(parse(api, &next).messages_from(1));
        let call = history::calls(&messages[0]).next().unwrap();
        let (result_id, result) = history::results(&messages[1]).next().unwrap();
        let body: Value = serde_json::from_str(&body).unwrap();
        assert_eq!([&call["id"], result_id], [body.pointer(id_path).unwrap(); 2]);
        assert_eq!(history::call(call), Call::bash("ls"));
        assert_eq!(history::text(&result["content"]), "a.txt");
        assert_eq!(parse(api, &next).prefix_before(1), request.prefix);
    }
}

#[test]
fn a_relayed_answer_ends_with_its_last_line_whatever_ends_that_line() {
    let last = r#"data: {"choices":[{"delta":{"content":"Hi"},"finish_reason":"stop"}]}"#;
    for ending in ["", "\n", "\r", "\r\n"] {
        let mut reader = Reader::new(Api::Chat);
        let lines = [": ping", last, "", "data: [DONE]"];
        let activities = lines.map(|line| reader.feed_line(&format!("{line}{ending}")).unwrap());
        assert_eq!(activities, [Activity::Idle, Activity::Content, Activity::Idle, Activity::End]);
        assert_eq!(reader.finish().unwrap().text, "Hi");
        assert!(Reader::new(Api::Chat).feed_line(&format!("event: error{ending}")).is_err());
    }
}

#[test]
fn reasoning_goes_back_under_the_name_that_the_client_uses() {
    for field in ["reasoning", "reasoning_content"] {
        let call = json!({ "id": "a", "function": { "name": "bash", "arguments": "{}" } });
        let said = json!({ "role": "assistant", "tool_calls": [call], field: "First." });
        let result = json!({ "role": "tool", "tool_call_id": "a", "content": "ok" });
        let request = parse(Api::Chat, &format!("{START},{said},{result}]}}"));
        let mut format = MessageFormat::new(Api::Chat, "http://localhost");
        format.learn(&request, None);
        let (saved, ls) = (json!({ "chat": { "reasoning": "Second." } }), Call::bash("ls"));
        let actions = vec![(&ls, "a.txt")];
        let turn = AppendedTurn { text: "", reasoning: Some(&saved), actions, delivered: None };
        let next = parse(Api::Chat, &format.append(&request, &[turn]).unwrap().body);
        assert_eq!(next.message(3).value()[field], "Second.");
        assert_eq!(next.text.matches("\"reasoning").count(), 2, "{}", next.text);
    }
}

#[test]
fn each_message_of_a_responses_turn_goes_back_with_its_phase() {
    let sent_back = |phases: [Value; 2]| {
        let output = phases.iter().zip(["Looking.", "Done."]).map(|(phase, text)| {
            json!({ "type": "message", "phase": phase, "content": [{ "text": text }] })
        });
        let body = json!({ "output": Value::from_iter(output) }).to_string();
        let Answer { text, reasoning, .. } =
            Reader::new(Api::Responses).whole(body.as_bytes()).unwrap();
        let messages = [Message::Assistant { text, reasoning, actions: Vec::new() }];
        let prompt = Prompt { system: "", tools: &[], messages: &messages, mode: Mode::Free };
        let model = Model { name: "m", host: "localhost", max_tokens: None };
        Api::Responses.request(&model, &prompt)["input"].take()
    };
    let said = |text, phase| json!({ "role": "assistant", "content": text, "phase": phase });
    assert_eq!(
        sent_back(["commentary".into(), "final_answer".into()]),
        json!([said("Looking.", "commentary"), said("Done.", "final_answer")])
    );
    let plain = json!([{ "role": "assistant", "content": "Looking.Done." }]);
    assert_eq!(sent_back([Value::Null, Value::Null]), plain);
}

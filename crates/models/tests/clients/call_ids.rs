use runahead_models::{Api, Message, ToolResult};
use serde_json::json;

use crate::support::*;
use crate::{chat, messages, responses};

#[tokio::test]
async fn each_apis_call_ids_are_read_and_sent_back() {
    let id = "functions.bash:0";
    let item = json!({ "type": "function_call", "id": "fc_1", "call_id": id, "name": "bash" });
    let block = json!({ "type": "tool_use", "id": id, "name": "bash", "input": {} });
    let chat = [
        chat::call(Some(0), id, "bash", ""),
        chat::call(Some(0), id, "", LS),
        chat::finish("stop"),
    ];
    let completed = json!({ "type": "response.completed", "response": { "output": [item] } });
    let mut blocks = messages::block(0, block.clone(), &[]);
    blocks.extend(messages::end("tool_use"));
    let scripts = [
        (Api::Chat, Script::events(&chat)),
        (Api::Responses, Script::events(&[responses::item("done", 0, item.clone()), completed])),
        (Api::Responses, Script::body(200, json!({ "output": [item] }))),
        (Api::Messages, Script::events(&blocks)),
        (Api::Messages, Script::body(200, json!({ "content": [block] }))),
    ];
    for (api, script) in scripts {
        assert_eq!(play(api, script).await.result.unwrap().call_ids, [id], "{api:?}");
        let result = |call_id| ToolResult { call_id, text: "ok".into(), is_error: false };
        let actions = vec![(ls(), result(Some(id.into()))), (ls(), result(None))];
        let turn = Message::Assistant { text: String::new(), reasoning: None, actions };
        let body = body_of(endpoint(api, "http://localhost"), &prompt(&[turn])).to_string();
        assert_eq!([id, "c00000001"].map(|id| body.matches(id).count()), [2, 2], "{body}");
    }
}

#[tokio::test]
async fn ids_that_do_not_tell_the_calls_apart_are_not_kept() {
    for second in ["a", ""] {
        let calls = [chat::call(Some(0), "a", "bash", LS), chat::call(Some(1), second, "bash", LS)];
        let answer = answer(Api::Chat, &[&calls[..], &[chat::finish("stop")]].concat()).await;
        assert_eq!((answer.calls.len(), answer.call_ids.len()), (2, 0));
    }
}

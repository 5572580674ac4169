//! Live runs against a Messages server that checks what Anthropic's does.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use super::server::{Exchange, Model};
use super::{command, run, site_or_skip};
use crate::support::finish;

const UNBOUND: &str = "messages.1.content.0: Invalid `signature` in `thinking` block. \
    The block is bound to a different conversation.";

/// Signs the system prompt, the tools and the first `count` messages, but not their cache markers.
fn signature(body: &Value, count: usize) -> String {
    let mut prefix = body["messages"].as_array().unwrap()[..count].to_vec();
    for block in prefix.iter_mut().flat_map(|message| message["content"].as_array_mut().unwrap()) {
        block.as_object_mut().unwrap().retain(|name, _| name != "cache_control");
    }
    let mut hasher = DefaultHasher::new();
    json!([body["system"], body["tools"], prefix]).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

/// Returns whether each thinking block of a request is behind the prefix that it was signed for.
fn validity(body: &Value) -> Vec<bool> {
    let blocks = body["messages"].as_array().unwrap().iter().map(|message| &message["content"][0]);
    let thinking = blocks.enumerate().filter(|(_, block)| block["type"] == "thinking");
    thinking.map(|(index, block)| block["signature"] == signature(body, index)).collect()
}

/// Each message of the prompt counts as 100 tokens.
fn reply(exchange: &mut Exchange, command: Option<&str>, reason: &str) {
    let count = exchange.body["messages"].as_array().unwrap().len();
    let signature = signature(&exchange.body, count);
    let last = match command {
        Some(command) => json!({
            "type": "tool_use", "id": format!("toolu_{signature}"), "name": "bash", "input": {"command": command},
        }),
        None => json!({"type": "text", "text": "Done."}),
    };
    let content = json!([{"type": "thinking", "thinking": "", "signature": signature}, last]);
    let usage = json!({"input_tokens": 100 * count, "output_tokens": 1});
    exchange.whole(200, &json!({"content": content, "stop_reason": reason, "usage": usage}));
}

/// Makes this many calls, one a turn, and refuses thinking behind a changed prefix.
fn claude(calls: usize) -> Model {
    let made = AtomicUsize::new(0);
    Model::start(move |exchange| {
        if validity(&exchange.body).contains(&false) {
            return exchange.refuse(400, UNBOUND);
        }
        let number = exchange.body["tool_choice"].is_null().then(|| made.fetch_add(1, SeqCst));
        match number.filter(|&number| number < calls) {
            Some(number) => reply(exchange, Some(&format!("echo {number}")), "tool_use"),
            None => reply(exchange, None, "end_turn"),
        }
    })
}

#[test]
fn thinking_goes_back_only_behind_the_prefix_that_it_was_signed_for() {
    let (site, model) = (site_or_skip!(), claude(4));
    let thinking_in_last = |flags: &str| {
        run(&site, &model, &format!("--api messages {flags}")).expect(0);
        validity(&model.bodies().pop().unwrap()).len()
    };
    assert_eq!(thinking_in_last("--context-tokens 800"), 0);
    assert!(site.summary()["tokens"]["compaction"].as_u64() > Some(0));
    assert_eq!(thinking_in_last("--resume more"), 1);
    assert_eq!(thinking_in_last("--resume --system Other more"), 0);
    assert_eq!(thinking_in_last("--resume --system Other more"), 1);
    assert!(model.bodies().iter().all(|body| !validity(body).contains(&false)));
}

#[test]
fn an_older_journals_thinking_is_sent_until_it_is_refused() {
    let (site, model) = (site_or_skip!(), claude(1));
    run(&site, &model, "--api messages").expect(0);
    site.bash("out", r#"sed -i -E 's/"prefix":"[0-9a-f]+",//' journal.jsonl"#);
    run(&site, &model, "--api messages --resume --system Other more").expect(0);
    let sent = Vec::from_iter(model.bodies().iter().map(|body| validity(body).len()));
    assert_eq!(sent, [0, 1, 2, 0]);
}

#[test]
fn no_call_runs_from_an_answer_that_failed_its_schema() {
    let (site, asked) = (site_or_skip!(), AtomicUsize::new(0));
    let model = Model::start(move |exchange| match asked.fetch_add(1, SeqCst) {
        0 => reply(exchange, Some("touch discarded"), "schema_enforcement_failed"),
        1 => reply(exchange, Some("touch kept"), "tool_use"),
        _ => reply(exchange, None, "end_turn"),
    });
    run(&site, &model, "--api messages").expect(0);
    assert_eq!(site.list("start"), ["kept"]);
    assert_eq!(model.bodies()[0], model.bodies()[1]);
}

#[test]
fn the_default_limit_leaves_room_to_think_and_falls_until_the_model_takes_it() {
    let site = site_or_skip!();
    let model = Model::start(|exchange| match exchange.body["max_tokens"].as_u64().unwrap() {
        ..=20_000 => reply(exchange, None, "end_turn"),
        limit => {
            exchange.refuse(400, &format!("max_tokens: {limit} > 20000, which is the maximum"))
        }
    });
    run(&site, &model, "--api messages").expect(0);
    run(&site, &model, "--api messages --out other --max-output-tokens 30000").expect(1);
    let limits = Vec::from_iter(model.bodies().iter().map(|body| body["max_tokens"].clone()));
    assert_eq!(limits, [64_000, 32_000, 16_000, 30_000]);
}

#[test]
fn extra_headers_go_to_the_model_and_nowhere_else() {
    let site = site_or_skip!();
    let model = Model::start(|exchange| match exchange.turn() {
        0 => reply(exchange, Some("env"), "tool_use"),
        _ => exchange.refuse(403, "neither hunter2-one nor hunter2-two will do"),
    });
    let mut command =
        command(&site, &model, "--api messages --header anthropic-version=2030-01-01");
    command.args(["--header", "X-Gateway: Bearer hunter2-one", "--hook", "env >&2"]);
    let exit = finish(command.env("RUNAHEAD_HEADERS", "x-team=hunter2-two\n")).expect(1);
    let head = model.received.lock().unwrap()[0].0.clone();
    for line in ["x-gateway: Bearer hunter2-one", "x-team: hunter2-two", "version: 2030-01-01"] {
        assert!(head.contains(line) && !head.contains("2023"), "{head}");
    }
    assert!(exit.stderr.contains("will do") && !exit.stderr.contains("hunter2"), "{}", exit.stderr);
    site.bash(".", "grep -rq PATH= out && test -z \"$(grep -r hunter2 out)\"");
    for unusable in ["hunter2", "hunter2/a=b", "content-length=1"] {
        let exit =
            run(&site, &model, &format!("--header {unusable}")).expect(2).complains("header");
        assert!(!exit.stderr.contains("hunter2"), "{}", exit.stderr);
    }
}

//! Every reader tells the turns with reasoning from those without, and ATIF keeps that.

use runahead_trajectory::{Trajectory, read_str, to_atif_text};
use serde_json::{Value, json};

/// Whether each of the actor's turns reasoned. The run is also put through ATIF and back.
#[track_caller]
fn reasoned(records: &[Value]) -> Vec<bool> {
    let text = Vec::from_iter(records.iter().map(Value::to_string)).join("\n");
    let run: Trajectory = read_str(&text, "log.json").unwrap().remove(0);
    assert_eq!(read_str(&to_atif_text(&run), "log.json").unwrap().remove(0), run);
    run.actor_turns().map(|turn| turn.reasoning.is_some()).collect()
}

fn with(mut object: Value, fields: &Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

fn chat_call() -> Value {
    json!({"id": "a", "type": "function", "function": {"name": "ls", "arguments": "{}"}})
}

/// The ways in which a chat message can show reasoning.
fn traces() -> Vec<Value> {
    let signed = |fields| json!({"tool_calls": [with(chat_call(), &fields)]});
    vec![
        json!({"reasoning_content": "Hm."}),
        json!({"reasoning": "Hm."}),
        json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x"}]}),
        json!({"thinking_blocks": [{"type": "redacted_thinking", "data": "x"}]}),
        json!({"content": [{"type": "thinking", "thinking": "", "signature": "x"}]}),
        json!({"content": [{"type": "redacted_thinking", "data": "x"}]}),
        json!({"provider_specific_fields": {"thought_signatures": ["x"]}}),
        json!({"usage": {"completion_tokens_details": {"reasoning_tokens": 9}}}),
        signed(json!({"extra_content": {"google": {"thought_signature": "x"}}})),
        signed(json!({"id": "a__thought__x"})),
    ]
}

/// What libraries write for a model that did not reason.
fn blanks() -> Value {
    json!({"reasoning": null, "reasoning_content": null, "thinking_blocks": [],
        "usage": {"completion_tokens_details": {"reasoning_tokens": 0}}})
}

/// `log` makes a log of one turn from its chat message.
#[track_caller]
fn assert_finds_every_trace(log: impl Fn(Value) -> Value) {
    let message = json!({"role": "assistant", "content": null, "tool_calls": [chat_call()]});
    assert_eq!(reasoned(&[log(with(message.clone(), &blanks()))]), [false]);
    for trace in traces() {
        assert_eq!(reasoned(&[log(with(message.clone(), &trace))]), [true], "{trace}");
    }
}

#[test]
fn in_messages_and_tau_bench() {
    assert_finds_every_trace(|message| json!([message]));
    assert_finds_every_trace(|message| json!([{"task_id": 1, "traj": [message]}]));
}

#[test]
fn in_the_raw_data_of_tau2() {
    assert_finds_every_trace(|message| {
        let call = json!({"id": "a", "name": "ls", "arguments": {}});
        let turn =
            json!({"role": "assistant", "tool_calls": [call], "raw_data": {"message": message}});
        json!({"info": {"agent_info": {"implementation": "llm_agent"},
                "environment_info": {"domain_name": "shop"}},
            "tasks": [{"id": "1"}], "simulations": [{"task_id": "1", "messages": [turn]}]})
    });
}

#[test]
fn in_mini_swe_agent() {
    assert_finds_every_trace(|message| {
        let extra = json!({"response": {"choices": [{"message": message}]}});
        json!({"trajectory_format": "mini-swe-agent-1",
            "messages": [{"role": "assistant", "content": "```bash\nls\n```", "extra": extra}]})
    });
}

#[test]
fn in_the_history_of_swe_agent() {
    assert_finds_every_trace(|message| {
        json!({"trajectory": [{"action": "ls", "observation": ""}],
            "history": [with(message, &json!({"action": "ls"}))]})
    });
}

#[test]
fn in_openhands() {
    assert_finds_every_trace(|message| {
        let response = json!({"id": "r", "choices": [{"message": message}]});
        json!([{"id": 1, "source": "agent", "action": "run", "args": {"command": "ls"},
            "tool_call_metadata": {"model_response": response}}])
    });
    assert_finds_every_trace(
        |message| json!([{"kind": "MessageEvent", "source": "agent", "llm_message": message}]),
    );
    let action = json!({"kind": "ActionEvent", "source": "agent", "tool_call": chat_call()});
    let item = json!({"responses_reasoning_item": {"encrypted_content": "x"}});
    assert_eq!(reasoned(&[with(action.clone(), &item), action]), [true, false]);
}

#[test]
fn in_claude_code_where_thinking_has_a_row_of_its_own() {
    let row = |id, part| json!({"type": "assistant", "message": {"id": id, "content": [part]}});
    let call = |id| json!({"type": "tool_use", "id": id, "name": "LS", "input": {}});
    let thinking = json!({"type": "thinking", "thinking": "", "signature": "x"});
    let rows = [row("1", thinking), row("1", call("a")), row("2", call("b"))];
    assert_eq!(reasoned(&rows), [true, false]);
}

#[test]
fn in_codex_as_an_item_or_only_as_a_count() {
    let item = |payload| json!({"type": "response_item", "payload": payload});
    let call = |id| item(json!({"type": "function_call", "call_id": id, "name": "ls"}));
    let output = |id| item(json!({"type": "function_call_output", "call_id": id, "output": ""}));
    let count = |tokens: u32| {
        let usage = json!({"input_tokens": 5, "reasoning_output_tokens": tokens});
        json!({"type": "event_msg", "payload": {"type": "token_count", "info": {"last_token_usage": usage}}})
    };
    let encrypted = item(json!({"type": "reasoning", "summary": [], "encrypted_content": "x"}));
    let turns = [
        [encrypted, call("a"), output("a")],
        [call("b"), count(0), output("b")],
        [call("c"), count(7), output("c")],
    ];
    assert_eq!(reasoned(&turns.concat()), [true, false, true]);

    let done = |item| json!({"type": "item.completed", "item": item});
    let command = done(json!({"type": "command_execution", "command": "ls"}));
    let thought = done(json!({"type": "reasoning", "text": "Hm."}));
    let rows = [json!({"type": "thread.started"}), thought, command.clone(), command];
    assert_eq!(reasoned(&rows), [true, false]);
}

#[test]
fn in_atif_but_not_in_a_calls_arguments_or_a_setting() {
    let call = json!({"function_name": "plan", "arguments": {"reasoning": "Mine."}});
    let step = |fields| with(json!({"source": "agent", "tool_calls": [call]}), &fields);
    let steps = [
        step(json!({"reasoning_content": "Hm."})),
        step(json!({"metrics": {"extra": {"reasoning_tokens": 3}}})),
        step(json!({"reasoning_content": "", "reasoning_effort": "low"})),
    ];
    let log = json!({"schema_version": "ATIF-v1.7", "agent": {}, "steps": steps});
    assert_eq!(reasoned(&[log]), [true, true, false]);
}

//! Reads the events of the OpenHands application, which are actions and observations. The resolver
//! flattens their fields.

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message::{self, text_of};
use runahead_wire::reasoning;

use super::action;
use super::output::Printed;
use super::run::Run;
use crate::conversation::Outcome;
use crate::timing::{Time, timestamp};

/// These observations answer a call, even in versions that do not say so.
const RESULTS: [&str; 11] = [
    "browse",
    "delegate",
    "edit",
    "error",
    "mcp",
    "read",
    "run",
    "run_ipython",
    "think",
    "user_rejected",
    "write",
];

pub(super) fn recognises(event: &Json) -> bool {
    event["action"].as_str().is_some() != event["observation"].as_str().is_some()
        && !event.has("role")
        && ["args", "extras", "content", "thought"].iter().any(|key| event.has(key))
}

pub(super) fn add(run: &mut Run, event: &Json) -> Result<(), Invalid> {
    let (at, arguments) = (timestamp(event), event["args"].or(event));
    match event["action"].text() {
        "" => add_observation(run, event, at),
        "system" => run.conversation.context(arguments["content"].text(), at),
        "condensation" => run.conversation.context(arguments["summary"].text(), at),
        "message" => {
            // Without a source, only the agent's messages wait for a response.
            let awaits = arguments["wait_for_response"].is_true();
            if event["source"].as_str().map_or(awaits, |source| source == "agent") {
                run.conversation.begin_reply(None, at);
                run.conversation.say(arguments["content"].text(), None);
            } else {
                run.conversation.user(arguments["content"].text(), at);
            }
        }
        // The user and the harness run commands too.
        _ if matches!(event["source"].text(), "user" | "environment") => {}
        _ => add_action(run, event, at)?,
    }
    Ok(())
}

fn add_action(run: &mut Run, event: &Json, at: Time) -> Result<(), Invalid> {
    let metadata = &event["tool_call_metadata"];
    let Some(call) = action::call(event).map_err(|error| error.within("tool_call_metadata"))?
    else {
        return Ok(());
    };
    let id = metadata["tool_call_id"].or(&event["id"]).name();
    run.call_ids.extend(event["id"].name().zip(id.clone()));

    let (conversation, response) = (&mut run.conversation, &metadata["model_response"]);
    let reply = message::id(&response["id"]);
    // A reply's later actions are stamped when their turn to run comes, so only its first counts.
    if conversation.begin_reply_if_new(reply, at) {
        let said = &response["choices"][0]["message"]["content"];
        conversation.say(&text_of(said.or(&event["args"].or(event)["thought"])), None);
        conversation.note_reasoning(reasoning::is_in(response));
        conversation.count(message::usage(&response["usage"]));
        conversation.note_model(&response["model"]);
    } else if conversation.knows(id.as_deref()) {
        // An action is written again once the user has confirmed it.
        return Ok(());
    }
    conversation.call(id.as_deref(), call);
    Ok(())
}

fn add_observation(run: &mut Run, event: &Json, at: Time) {
    let (kind, extras) = (event["observation"].text(), event["extras"].or(event));
    let named_call = event["tool_call_metadata"]["tool_call_id"].name();
    match kind {
        "agent_state_changed" => {
            run.note_error(extras["reason"].text());
            if matches!(extras["agent_state"].text(), "running" | "user_confirmed") {
                run.conversation.resume(at);
            }
        }
        "recall" => run.conversation.tick(at),
        _ if RESULTS.contains(&kind) || (named_call.is_some() && kind != "null") => {
            // In some versions an edit's content is a diff, which the model never saw.
            let text = extras["formatted_output_and_error"].or(&event["content"]).text();
            let printed = Printed::read(text);
            let failed = kind == "error"
                || extras["error"].is_true()
                || (matches!(kind, "read" | "edit") && text.starts_with("ERROR:"));
            let stated = extras["metadata"]["exit_code"].or(&extras["exit_code"]).as_integer();
            let outcome = match kind {
                "user_rejected" => Outcome::declined(text),
                "run" | "run_ipython" => Outcome::new(printed.output, stated),
                _ => Outcome::new(text, failed.then_some(1)),
            };
            let caused =
                event["cause"].name().map(|id| run.call_ids.get(&id).cloned().unwrap_or(id));
            let printed_directory = printed.directory.filter(|_| kind == "run");
            let directory = extras["metadata"]["working_dir"].as_str().or(printed_directory);
            run.answer(named_call.or(caused).as_deref(), at, outcome, directory);
        }
        _ => {}
    }
}

//! Reads the results of the first τ-bench: a list of runs, each with its messages and no times.

use runahead_wire::json::{Invalid, Json};
use runahead_wire::message::Message;

use crate::messages::{Chat, count_unknown};
use crate::task::RunSink;
use crate::tau2::FULL_REWARD;
use crate::{Remembers, Trajectory};

pub(crate) fn recognises(record: &Json) -> bool {
    record.has("task_id") && record.has("traj")
}

pub(crate) fn read(record: &Json, runs: &mut RunSink) -> Result<(), Invalid> {
    let mut chat = Chat::default();
    record["traj"].each("traj", |message| {
        count_unknown(message, runs);
        if let Some(message) = Message::read(message)? {
            chat.add(&message, None);
        }
        Ok(())
    })?;
    let mut turns = chat.conversation.finish(Remembers::Nothing, runs).turns;
    let actions = turns.iter_mut().flat_map(|turn| &mut turn.actions);
    let results = actions.flat_map(|action| &mut action.result);
    // This wording is the environment's only flag for a tool that failed.
    for result in results.filter(|result| result.content.starts_with("Error:")) {
        result.exit_code = Some(1);
    }

    let title = turns.first().and_then(|policy| policy.text.trim_start().lines().next());
    let title = title.unwrap_or_default().to_lowercase();
    let domain = title.strip_prefix("# ").and_then(|rest| rest.strip_suffix(" agent policy"));
    let customer = record["info"]["task"]["user_id"].name();
    let trajectory = Trajectory {
        trial: record["trial"].as_integer(),
        domain: domain.map(str::to_owned),
        labels: customer.map(|id| ("customer".into(), id)).into_iter().collect(),
        success: record["reward"].as_f64().map(|reward| reward >= FULL_REWARD),
        turns,
        ..Trajectory::default()
    };
    runs.add(record["task_id"].name(), trajectory);
    Ok(())
}

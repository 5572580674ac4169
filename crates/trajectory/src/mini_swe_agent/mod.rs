//! mini-swe-agent logs: formats 1 and 1.1, and the bare message list of early versions.

mod dialogue;
mod fence;
mod output;
mod schema;

use serde_json::Value;

use self::dialogue::Dialogue;
use self::fence::Fence;
use self::schema::{EnvironmentConfig, Log};
use crate::error::{Cause, decode};
use crate::{Shell, Trajectory};

const FORMATS: [&str; 2] = ["mini-swe-agent-1", "mini-swe-agent-1.1"];

pub(crate) fn recognises(document: &Value) -> bool {
    // Any chat log is a list of messages; only this agent's own wording marks one as its.
    let is_telltale = |message: &Value| {
        let text = message["content"].as_str().or(message["content"][0]["text"].as_str());
        text.is_some_and(|t| t.starts_with("<returncode>") || output::submit_marker(t).is_some())
    };
    match document {
        Value::Array(messages) => messages.iter().any(is_telltale),
        _ => format(document).is_some_and(|format| format.starts_with("mini-swe-agent")),
    }
}

pub(crate) fn read(document: Value, file_stem: &str) -> Result<Trajectory, Cause> {
    let (log, list_path) = match format(&document) {
        None => (Log { messages: decode(document)?, ..Log::default() }, ""),
        Some(format) if FORMATS.contains(&format) => (decode(document)?, "messages"),
        Some(format) => {
            let problem = format!("{format:?} is not supported; formats 1 and 1.1 are");
            return Err(Cause::invalid("trajectory_format", problem));
        }
    };
    let Log { instance_id, info, messages } = log;

    let mut dialogue = Dialogue::new(Fence::of_run(&info.config, &messages)?);
    let count = messages.len();
    for (index, message) in messages.into_iter().enumerate() {
        let invalid = |problem| Cause::invalid(format!("{list_path}[{index}]"), problem);
        dialogue.add(message, index + 1 == count).map_err(invalid)?;
    }

    let task = instance_id.unwrap_or_else(|| file_stem.to_owned());
    Ok(Trajectory {
        labels: repository(&task).map(|name| ("repository".into(), name)).into_iter().collect(),
        task,
        model: info.config.model.model_name,
        ended_at_limit: info.exit_status.is_some_and(|status| status.ends_with("Exceeded")),
        shell: shell(info.config.environment),
        turns: dialogue.finish(),
        ..Trajectory::default()
    })
}

fn format(document: &Value) -> Option<&str> {
    document["trajectory_format"].as_str()
}

/// SWE-bench names a task `owner__repository-number`.
fn repository(task: &str) -> Option<String> {
    let (owner, rest) = task.split_once("__")?;
    let (name, _number) = rest.rsplit_once('-')?;
    Some(format!("{owner}/{name}"))
}

fn shell(config: EnvironmentConfig) -> Shell {
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Shell {
        directory: config.cwd.filter(|directory| !directory.is_empty()),
        variables: config.env.into_iter().map(|(name, value)| (name, text(value))).collect(),
        time_limit_seconds: config.timeout.map(f64::from),
    }
}

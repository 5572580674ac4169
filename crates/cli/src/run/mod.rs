//! `runahead run`

mod arguments;
mod telemetry;

use std::io::BufRead;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use runahead_analysis::Setup;
use runahead_drafters::{Memory, Recipe, Source};
use runahead_engine::{Fidelity, Settings, check_interrupt};
use runahead_environments::{Shell, Worker, Workspaces};
use runahead_live::{Agent, Limits, Outcome, Place, Typed};
use runahead_models::{Api, Client, Endpoint};
use runahead_replay::Names;

use crate::policy::Policy;
use crate::text::{self, say, warn};
use crate::{Status, doctor, flags, logs, out, table};
pub(crate) use arguments::Arguments;
use arguments::{ApiName, DrafterName, FidelityName};

pub(crate) fn run(arguments: Arguments) -> Result<Status> {
    let arguments = match &arguments.config {
        Some(path) => flags::with_file(path, std::env::args_os().skip(2))?,
        None => arguments,
    };
    let mut memory =
        arguments.method.memory.as_deref().map(Memory::open).transpose().map_err(Error::msg)?;
    let mut agent = agent(&arguments)?;
    agent.training.extend(memory.iter().flat_map(|it| it.runs.clone()));
    let out = agent.out.clone();
    let _telemetry = telemetry::start(arguments.quiet, arguments.otlp.as_deref())?;
    ctrlc::set_handler(runahead_engine::interrupt)?;
    let Outcome { status, summary, trajectory } = agent.run()?;
    if let Some(memory) = memory.as_mut().filter(|_| summary.counts.turns > 0) {
        memory.remember(&Names::default().next(&trajectory), &trajectory).map_err(Error::msg)?;
    }
    let is_finished = status == runahead_live::Status::Finished;
    summary.ending.iter().filter(|_| is_finished).for_each(|it| say(&it.status_detail));
    warn(format_args!("{}\nThe run is in {}", table::closing(&summary), out.display()));
    check_interrupt()?;
    Ok(if is_finished && summary.counts.false_accepts == 0 { Status::Done } else { Status::Flawed })
}

fn agent(arguments: &Arguments) -> Result<Agent> {
    let Arguments { task, model, tools, method, limits, resume, .. } = arguments;
    ensure!(
        *resume || task.as_ref().is_some_and(|it| !it.trim().is_empty()),
        "name a task, or --resume"
    );
    ensure!(!resume || arguments.out.is_some(), "--resume needs --out, the folder of the run");
    let policy = Policy::read(tools.policy.as_deref())?;
    let tool_seconds = limits.tool_timeout.unwrap_or(policy.limits.seconds);
    let endpoint = endpoint(model)?;
    ensure!(
        !method.self_probe || matches!(endpoint.api, Api::Chat),
        "--self-probe needs --api chat"
    );
    let client = Client::new(endpoint.clone()).map_err(Error::msg)?;
    let out = arguments.out.clone().map_or_else(out::new_folder, Ok)?;
    let (place, can_speculate) = place(arguments, &policy, tool_seconds, &out)?;
    let is_serial = !can_speculate || method.drafter == DrafterName::None || method.tool_slots == 0;

    let mut settings = Settings::speculative();
    settings.fidelity = match method.fidelity {
        FidelityName::Exact => Fidelity::Exact,
        FidelityName::Actions => Fidelity::Actions,
    };
    settings.keeps_prose = method.history == flags::History::Full;
    (settings.actor_slots, settings.tool_slots) =
        if is_serial { (1, 0) } else { (method.actor_slots, method.tool_slots) };
    settings.max_extra_requests = method.max_extra_requests;
    settings.max_age = Duration::from_secs_f64(method.max_age);
    settings.barred_tools = policy.barred.tools;

    let drafter_model = method.drafter_model.clone().filter(|_| !is_serial).map(|model| {
        let endpoint = Endpoint {
            model,
            extra_body: Default::default(),
            max_tokens: Some(1024),
            ..endpoint.clone()
        };
        // The actor's key goes to no other host.
        Client::new(match method.drafter_base_url.clone() {
            Some(base_url) => Endpoint {
                api: Api::Chat,
                base_url,
                key: key("RUNAHEAD_DRAFTER_API_KEY"),
                ..endpoint
            },
            None => endpoint,
        })
    });
    let probes_itself = method.self_probe && !is_serial;
    let advisers =
        [drafter_model.as_ref().map(|_| " with a model"), probes_itself.then_some(" with a probe")];
    let drafter = String::from(if is_serial { "none" } else { "default" })
        + &String::from_iter(advisers.into_iter().flatten());
    let first_words = || task.iter().flat_map(|it| it.chars()).take(200).collect();
    Ok(Agent {
        task: task.clone(),
        task_name: arguments.task_name.clone().unwrap_or_else(first_words),
        system: model.system.clone(),
        model: endpoint.model,
        client,
        drafter_model: drafter_model.transpose().map_err(Error::msg)?,
        probes_itself,
        recipe: if is_serial { Recipe::None } else { Recipe::Learned(Source::DEFAULT.into()) },
        training: logs::training(&method.train)?,
        mcp: tools.mcp.clone(),
        tool_variables: tools.tool_env.iter().cloned().collect(),
        rules: policy.gate,
        limits: Limits {
            turns: limits.max_turns,
            tokens: limits.token_budget,
            tool_errors: limits.max_tool_errors,
            schema_retries: limits.schema_retries,
            tool_timeouts: limits.max_tool_timeouts,
            tool_seconds,
            context_tokens: limits.context_tokens,
            output_bytes: limits.max_output_bytes,
        },
        hook: tools.hook.clone(),
        typed: typed_lines(),
        setup: Setup::new(
            &settings,
            if tools.worker.is_some() { "worker" } else { "shell" },
            drafter,
        ),
        place,
        settings,
        out,
        resumes: *resume,
    })
}

fn key(variable: &str) -> Option<String> {
    std::env::var(variable).ok().filter(|key| !key.is_empty())
}

fn endpoint(flags: &arguments::Model) -> Result<Endpoint> {
    let (Some(base_url), Some(model)) = (flags.base_url.clone(), flags.model.clone()) else {
        bail!("--base-url and --model are needed");
    };
    let api = match flags.api {
        Some(ApiName::Responses) => Api::Responses,
        Some(ApiName::Messages) => Api::Messages,
        None if base_url.split('/').nth(2) == Some("api.anthropic.com") => Api::Messages,
        Some(ApiName::Chat) | None => Api::Chat,
    };
    Ok(Endpoint {
        api,
        base_url,
        model,
        key: key(api.key_variable()),
        max_tokens: flags.max_output_tokens,
        extra_body: flags.extra_body.clone().unwrap_or_default(),
        stall: Duration::from_secs_f64(flags.inference_timeout),
        retries: flags.retries,
    })
}

/// Also returns whether speculation can work there.
fn place(
    arguments: &Arguments,
    policy: &Policy,
    tool_seconds: f64,
    out: &std::path::Path,
) -> Result<(Place, bool)> {
    let flags = &arguments.tools;
    if let Some(command) = &flags.worker {
        let setup =
            flags.setup.as_deref().map(|path| text::read(path, |it| serde_json::from_str(it)));
        let worker = Worker::new(command.clone(), Duration::from_secs_f64(tool_seconds));
        return Ok((Place::Worker { worker, setup: setup.transpose()?.unwrap_or_default() }, true));
    }
    let given = flags.workspace.as_ref().context("--workspace or --worker is needed")?;
    let folder = given.canonicalize().with_context(|| given.display().to_string())?;
    out::check_outside(out, &folder)?;
    let mut shell = Shell::new(Workspaces::InPlace(folder.clone()));
    policy.apply(&mut shell.template);
    shell.variables = flags.tool_env.iter().cloned().collect();
    shell.template.has_network = flags.network;
    // /etc/resolv.conf often leads into /run, which commands do not see.
    let resolver = std::fs::canonicalize("/etc/resolv.conf")
        .ok()
        .filter(|it| flags.network && it.starts_with("/run"));
    shell.template.read_only.extend(resolver.and_then(|it| Some(it.parent()?.to_owned())));
    let audit_rate = arguments.method.audit_rate.unwrap_or(0.0);
    Ok((Place::Workspace { shell: shell.into(), folder, audit_rate }, doctor::can_speculate()?))
}

fn typed_lines() -> Receiver<Typed> {
    let (sender, lines) = mpsc::channel();
    // A job in the background of a terminal would be stopped for reading from it.
    let stdin = std::io::stdin();
    if rustix::termios::tcgetpgrp(&stdin).is_ok_and(|it| it != rustix::process::getpgrp()) {
        return lines;
    }
    std::thread::spawn(move || {
        let typed = stdin.lock().split(b'\n').map_while(Result::ok);
        let typed = typed.map(|line| String::from_utf8_lossy(&line).trim().to_owned());
        typed.filter(|line| !line.is_empty()).try_for_each(|line| {
            sender.send(
                line.strip_prefix("/later ")
                    .map_or(Typed::Steer(line.clone()), |it| Typed::FollowUp(it.into())),
            )
        })
    });
    lines
}

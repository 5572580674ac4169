//! The `runahead` binary: arguments and wiring.

mod audit;
mod children;
mod compare;
mod convert;
mod demo;
mod doctor;
mod experiment;
mod flags;
mod headroom;
mod logs;
mod merge;
mod mine;
mod out;
mod policy;
mod proxy;
mod replay;
mod report;
mod run;
mod serve;
mod table;
mod text;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use runahead_engine::Failure;

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Exit status: 0 done; 1 a false accept, a failed run or drafter, or a skipped input; 2 bad usage, no usable input, or output that could not be written."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

// `sh` starts once for each of an agent's commands, and should not build the others' flags.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Replay a few built-in examples, with no set-up
    Demo(demo::Arguments),
    /// Say what speculation could save on these logs; nothing runs
    Headroom(headroom::Arguments),
    /// Replay recorded runs serially and with speculation; measure the speedup and audit every commit
    #[command(args_override_self = true)]
    Replay(Box<replay::Arguments>),
    /// Join the shards of a replay into one run folder
    Merge(merge::Arguments),
    /// Replay every case of a grid, here or on Slurm, and write the figures as CSV and SVG
    Experiment(experiment::Arguments),
    /// Recount a run folder from its audit log, and list each false accept or the decisions asked for
    Audit(audit::Arguments),
    /// Explain run folders in one HTML page, with timelines and every decision
    Report(report::Arguments),
    /// Compare two replays of the same runs and folds, pair by pair
    Compare(compare::Arguments),
    /// Find the sequences of tools that an agent repeats, and write them as a macro library
    Mine(mine::Arguments),
    /// Write logs of any known format as ATIF
    Convert(convert::Arguments),
    /// Drive a live model on a task, with speculation
    #[command(args_override_self = true)]
    Run(Box<run::Arguments>),
    /// Run the shell commands of any agent early, for `runahead sh`
    Serve(serve::Arguments),
    /// Stand in for `bash -c`, and take the result from `runahead serve` where it has one
    Sh(serve::ShArguments),
    /// Print a script that completes runahead's commands and flags in a shell
    Completions { shell: clap_complete::Shell },
    /// Look ahead for an agent of your own, which changes only its base URL
    Proxy(proxy::Arguments),
    /// Check what this machine allows, and say how to mend what it does not
    Doctor,
}

/// How a command ended, short of an error.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Done = 0,
    Flawed = 1,
}

fn main() -> ExitCode {
    runahead_sandbox::supervise_if_asked();
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(complaint) if complaint.use_stderr() => complaint.exit(),
        Err(help) => {
            text::check_stdout(help.print().and_then(|()| std::io::stdout().flush()));
            return exit_code(Ok(Status::Done));
        }
    };
    let outcome = match command {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Experiment(arguments) => experiment::run(&arguments),
        Command::Audit(arguments) => audit::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Mine(arguments) => mine::run(&arguments),
        Command::Headroom(arguments) => headroom::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Convert(arguments) => convert::run(&arguments),
        Command::Run(arguments) => run::run(*arguments),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::Sh(arguments) => return serve::sh(arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "runahead", &mut script);
            text::print(&String::from_utf8_lossy(&script));
            Ok(Status::Done)
        }
        Command::Proxy(arguments) => proxy::run(arguments),
        Command::Doctor => doctor::run(),
    };
    exit_code(outcome)
}

fn exit_code(outcome: anyhow::Result<Status>) -> ExitCode {
    ExitCode::from(match outcome {
        Ok(_) if text::has_lost_output() => 2,
        Ok(status) => status as u8,
        Err(error) if error.downcast_ref() == Some(&Failure::Interrupted) => {
            text::warn("interrupted; what had finished is kept");
            130
        }
        Err(error) => {
            text::warn(format_args!("error: {error:#}"));
            2
        }
    })
}

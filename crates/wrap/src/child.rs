//! Runs the agent so that the user cannot tell that runahead stands between them.
//!
//! The agent shares this process's terminal and process group, so it gets Ctrl-C and Ctrl-Z directly.

use std::io;
use std::process::Command;
use std::thread;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, waitpid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;

/// Runs the agent to its end, and passes on the signals that it would not get otherwise.
pub(crate) fn run(command: &mut Command) -> io::Result<WaitStatus> {
    let agent = Pid::from_child(&command.spawn()?);
    // The handlers come only now, so that the agent inherits any signal that was ignored.
    let caught = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH];
    let mut signals = SignalsInfo::<WithOrigin>::new(caught)?;
    thread::spawn(move || {
        for origin in &mut signals {
            // A terminal signals the whole group, except that it tells only its leader of a hang-up.
            let is_for_us_alone = origin
                .process
                .map_or(origin.signal == SIGHUP, |sender| sender.pid != agent.as_raw_pid());
            if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| is_for_us_alone)
            {
                let _ = kill_process(agent, signal);
            }
        }
    });
    loop {
        match retry_on_intr(|| waitpid(Some(agent), WaitOptions::UNTRACED))? {
            // The user's shell takes the terminal back only once this process has stopped too.
            Some((_, status)) if status.stopped() => {
                kill_process(getpid(), Signal::TSTP)?;
                kill_process(agent, Signal::CONT)?;
            }
            Some((_, status)) => return Ok(status),
            None => {}
        }
    }
}

/// Ends this process as the agent has ended.
pub(crate) fn end_like(status: WaitStatus) -> ! {
    let signal = status.terminating_signal();
    signal.map(emulate_default_handler);
    std::process::exit(status.exit_status().unwrap_or(128 + signal.unwrap_or(0)))
}

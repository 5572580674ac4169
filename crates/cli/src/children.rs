//! Child processes that stop when this one is told to.

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use runahead_engine::{check_interrupt, interrupt};
use rustix::process::{Pid, Signal, kill_process};

/// A terminal signals the children too, but `kill` signals this process alone.
pub(crate) fn start(command: &mut Command) -> Result<Child> {
    // It can be set only once.
    let _ = ctrlc::set_handler(|| {
        interrupt();
        for &child in running().iter() {
            let _ = kill_process(child, Signal::TERM);
        }
    });
    // The lock is held from before the check, so that no child misses the signal.
    let mut running = running();
    check_interrupt()?;
    let program = command.get_program().display().to_string();
    let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
    running.push(Pid::from_child(&child));
    Ok(child)
}

pub(crate) fn wait(mut child: Child) -> io::Result<ExitStatus> {
    let status = child.wait();
    running().retain(|&it| it != Pid::from_child(&child));
    status
}

fn running() -> MutexGuard<'static, Vec<Pid>> {
    static RUNNING: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

//! Waits for the child processes that do parts of a replay.

use std::process::Child;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::{Failure, Interrupt};

/// Returns whether each child got to its end, which an exit status of 0 or 1 shows.
///
/// An interrupt is passed on: a terminal signals the children too, but `kill` does not.
pub fn wait_for_children(mut children: Vec<Child>, interrupt: &Interrupt) -> Result<bool, Failure> {
    while interrupt.check().is_ok()
        && children.iter_mut().any(|child| matches!(child.try_wait(), Ok(None)))
    {
        std::thread::sleep(Duration::from_millis(20));
    }
    for child in &mut children {
        if matches!(child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(child), Signal::TERM);
        }
    }
    let codes = Vec::from_iter(children.iter_mut().map(|child| child.wait().ok()?.code()));
    interrupt.check().map(|()| codes.iter().all(|code| matches!(code, Some(0 | 1))))
}

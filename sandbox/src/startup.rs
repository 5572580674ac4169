//! Lets one program act as both client and supervisor, and detects a program that is not set up to.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// The first argument that makes a program act as a supervisor.
pub(crate) const SUPERVISE: &str = "--act-as-supervisor";

/// Whether this program has called [`supervise_if_asked`].
static CAN_SUPERVISE: AtomicBool = AtomicBool::new(false);

/// Call this first in `main`. If [`Sandbox::start`](crate::Sandbox::start) started this process,
/// the process serves as the supervisor and the call never returns. On systems other than Linux it
/// does nothing.
pub fn supervise_if_asked() {
    CAN_SUPERVISE.store(true, Ordering::Relaxed);
    if is_asked_to_supervise() {
        crate::linux::supervise();
    }
}

/// Whether starting `supervisor` would run this program's ordinary `main` a second time.
///
/// A script that leads back to this program cannot be recognised beforehand. The copy that it starts
/// knows from its arguments that it should have been a supervisor, and starts no further copy.
pub(crate) fn would_rerun_main(supervisor: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let own = identity("/proc/self/exe".as_ref());
    let is_this_program = own.is_some() && identity(supervisor) == own;
    !CAN_SUPERVISE.load(Ordering::Relaxed) && (is_this_program || is_asked_to_supervise())
}

fn is_asked_to_supervise() -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == SUPERVISE)
}

//! Ctrl-C, which every wait in the process looks out for.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::Failure;

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes every session end with [`Failure::Interrupted`], so that its parts clean up as they drop.
pub fn interrupt() {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
}

pub fn check_interrupt() -> Result<(), Failure> {
    if IS_INTERRUPTED.load(Ordering::Relaxed) { Err(Failure::Interrupted) } else { Ok(()) }
}

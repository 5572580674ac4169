//! The way to stop work early, as Ctrl-C does.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Failure;

/// Stops the work that holds a clone of it. That work cleans up, and ends with
/// [`Failure::Interrupted`].
#[derive(Debug, Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Asks the work to stop. It may be called from any thread.
    pub fn trigger(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Fails once it has been triggered.
    pub fn check(&self) -> Result<(), Failure> {
        if self.0.load(Ordering::Relaxed) { Err(Failure::Interrupted) } else { Ok(()) }
    }
}

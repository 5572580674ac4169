//! Runs the asynchronous work of the network from the synchronous session.

use std::time::Duration;

use runahead_runtime::{Failure, Interrupt};
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

/// Blocks until the work is done, or until an interrupt.
pub(crate) fn wait<T>(
    runtime: &Handle,
    interrupt: &Interrupt,
    work: impl Future<Output = T>,
) -> Result<T, Failure> {
    runtime.block_on(async {
        let mut work = std::pin::pin!(work);
        loop {
            interrupt.check()?;
            if let Ok(done) = tokio::time::timeout(Duration::from_millis(20), &mut work).await {
                return Ok(done);
            }
        }
    })
}

/// A task that is aborted when this value is dropped, which closes its connection.
pub(crate) struct Task(AbortHandle);

impl Task {
    pub(crate) fn spawn(runtime: &Handle, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime.spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

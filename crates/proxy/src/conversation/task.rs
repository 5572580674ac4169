//! Waits for a conversation's updates, and acts when none comes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use runahead_engine::Input;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::Conversation;
use super::lookaheads::GRACE;
use crate::channel::{Channel, Update};
use crate::shared::Shared;

/// After `QUIET` without an update, a conversation frees its drafter. After `PATIENCE` more
/// latencies it gives up the lookaheads in flight, since its client may be gone. After `IDLE` more
/// it ends.
const QUIET: Duration = Duration::from_secs(5);
const PATIENCE: u32 = 4;
const IDLE: Duration = Duration::from_secs(600);

/// Handles the updates of one conversation until it ends.
pub(crate) async fn follow(
    shared: Arc<Shared>,
    number: u64,
    channel: Arc<Channel>,
    mut updates: UnboundedReceiver<Update>,
) {
    let Some(Update::Arrived(first)) = updates.recv().await else { return };
    let mut conversation = Conversation::new(shared, number, channel, first);
    while !conversation.is_over {
        let mut update = updates.try_recv().ok();
        let mut within = async |time| timeout(time, updates.recv()).await.ok().flatten();
        let not_before = conversation.driver.lookaheads.not_before;
        if let (None, Some(grace)) = (&update, not_before.checked_duration_since(Instant::now())) {
            update = within(grace).await;
        }
        if update.is_none() {
            conversation.send_held();
            update = within(QUIET).await;
        }
        if update.is_none() {
            conversation.driver.drafter = None;
            let last = conversation.latest.outcome.as_ref();
            update = within(last.map_or(IDLE, |outcome| outcome.took * PATIENCE)).await;
        }
        if update.is_none() {
            conversation.tell(Input::Throttled(GRACE));
            update = within(IDLE).await;
        }
        conversation.read(update.unwrap_or(Update::End));
    }
    conversation.close();
}

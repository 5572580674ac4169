//! Times the calls of an agent that stamps all of a turn's results once the last one is there.

use crate::Call;
use crate::activity::ToolKind;
use crate::timing::Time;

/// The calls of one reply. Their time goes to the first call that may be slow, and not to a read or
/// an edit that only happens to stand before it.
#[derive(Default)]
pub(crate) struct Batch {
    replied: Time,
    has_slow_call: bool,
    /// These are the ids of the calls that read or edit a file.
    quick_calls: Vec<String>,
}

impl Batch {
    /// Adds a call of a reply that was complete at `replied`.
    pub(crate) fn add(&mut self, id: Option<&str>, call: &Call, replied: Time) {
        self.replied = replied;
        match ToolKind::of(call) {
            ToolKind::Edit | ToolKind::Quick => self.quick_calls.extend(id.map(str::to_owned)),
            _ => self.has_slow_call = true,
        }
    }

    /// Returns when a call is taken to have ended, given the time that its result bears.
    pub(crate) fn end(&self, id: Option<&str>, stamped: Time) -> Time {
        let is_quick = self.quick_calls.iter().any(|quick| Some(&quick[..]) == id);
        if is_quick && self.has_slow_call { self.replied } else { stamped }
    }
}

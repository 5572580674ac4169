//! Handles what happens between the model's turns: the hook, the limits, the user, changes of
//! the tools, and compaction.

use runahead_runtime::{Failure, Next};
use runahead_trajectory::Speaker;

use super::LiveActor;
use crate::conversation::user_turn;
use crate::hook;
use crate::journal::Entry;
use crate::status::{End, Status};
use crate::tasks::wait;

impl LiveActor {
    pub(super) fn between_turns(&mut self) -> Result<Next, Failure> {
        let has_replaced = self.run_hook()?;
        if std::mem::take(&mut self.progress.has_new_turn)
            && let Some(end) = self.limits.after_turn(&self.conversation, &self.gate)
        {
            return self.finish(end);
        }
        if std::mem::take(&mut self.progress.is_lookahead_stale) || has_replaced {
            return Ok(Next::Rewritten);
        }
        let last = self.conversation.turns.last();
        let last = last.filter(|turn| turn.speaker == Speaker::Actor && turn.actions.is_empty());
        let answer = last.map(|turn| turn.text.clone());
        if let Some(text) = self.user.next_words(answer.is_some()) {
            tracing::info!("user: {text}");
            self.conversation.add(Entry::User { text: text.clone() })?;
            return Ok(Next::Other(user_turn(text)));
        }
        let finished = answer.map(|text| (Status::Finished, text));
        if let Some(end) = finished.or_else(|| self.limits.before_turn(&self.conversation)) {
            return self.finish(end);
        }
        let has_compacted = self.is_context_full() && self.compact()?;
        if self.refresh_tools()? || has_compacted {
            return Ok(Next::Rewritten);
        }
        let number = self.conversation.actor_turns().count();
        self.progress.spans.push(tracing::info_span!("turn", number).entered());
        self.progress.committed = self.conversation.turns.len();
        Ok(Next::Actor)
    }

    fn finish(&mut self, end: End) -> Result<Next, Failure> {
        self.progress.end = Some(end);
        Ok(Next::End)
    }

    /// Follows the changes that MCP servers have made to their tools, and returns whether there were
    /// any. This happens once a turn, so that a server that never settles cannot hold the run up.
    fn refresh_tools(&mut self) -> Result<bool, Failure> {
        let turns = self.conversation.turns.len();
        if self.progress.tools_refreshed_at.replace(turns) == Some(turns) {
            return Ok(false);
        }
        let has_changed =
            wait(&self.runtime, &self.interrupt, self.servers.borrow_mut().refresh())?;
        if has_changed {
            self.offer_tools()?;
        }
        Ok(has_changed)
    }

    /// Shows the last turn to the hook, and returns whether the hook has replaced a result.
    fn run_hook(&mut self) -> Result<bool, Failure> {
        let Some((command, turn)) = self.hook.as_ref().zip(self.conversation.unreviewed()) else {
            return Ok(false);
        };
        let number = self.conversation.actor_turns().count() - 1;
        let amendments = wait(&self.runtime, &self.interrupt, hook::run(command, number, turn))?
            .map_err(|cause| Failure::new(format!("the hook failed: {cause}")))?;
        self.writes.set(self.writes.get() + 1);
        let mut changes = Vec::new();
        for (position, (new, action)) in
            amendments.results.into_iter().zip(&turn.actions).enumerate()
        {
            let old = action.result.as_ref().map(|result| &*result.content);
            let new = new.filter(|new| Some(new.as_str()) != old);
            changes.extend(new.map(|content| Entry::Replace { position, content }));
        }
        let has_replaced = !changes.is_empty();
        self.user.steering.extend(amendments.message.filter(|message| !message.is_empty()));
        let mut entries = changes.into_iter().chain([Entry::Reviewed]);
        entries.try_for_each(|entry| self.conversation.add(entry)).map(|()| has_replaced)
    }
}

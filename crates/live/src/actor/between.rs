//! All that happens between the model's turns: the hook, the limits, the user and compaction.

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
        if has_replaced {
            return Ok(Next::Rewritten);
        }
        let last = self.conversation.turns.last();
        let answer = last
            .filter(|it| it.speaker == Speaker::Actor && it.actions.is_empty())
            .map(|it| it.text.clone());
        if let Some(text) = self.user.next_words(answer.is_some()) {
            tracing::info!("user: {text}");
            self.conversation.add(Entry::User { text: text.clone() })?;
            return Ok(Next::Other(user_turn(text)));
        }
        if let Some(end) = answer
            .map(|it| (Status::Finished, it))
            .or_else(|| self.limits.before_turn(&self.conversation))
        {
            return self.finish(end);
        }
        if self.is_context_full() && self.compact()? {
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

    /// Returns whether the hook has replaced a result.
    fn run_hook(&mut self) -> Result<bool, Failure> {
        let Some((command, turn)) = self.hook.as_ref().zip(self.conversation.unreviewed()) else {
            return Ok(false);
        };
        let number = self.conversation.actor_turns().count() - 1;
        let amendments = wait(&self.runtime, &self.interrupt, hook::run(command, number, turn))?
            .map_err(|cause| Failure::new(format!("the hook failed: {cause}")))?;
        self.writes.set(self.writes.get() + 1);
        let old = turn.actions.iter().map(|it| it.result.as_ref().map(|it| &*it.content));
        let changes = amendments.results.into_iter().zip(old).enumerate().filter_map(
            |(position, (new, old))| {
                Some(Entry::Replace { position, content: new.filter(|new| Some(&new[..]) != old)? })
            },
        );
        let changes = Vec::from_iter(changes);
        let has_replaced = !changes.is_empty();
        self.user.steering.extend(amendments.message.filter(|it| !it.is_empty()));
        changes
            .into_iter()
            .chain([Entry::Reviewed])
            .try_for_each(|entry| self.conversation.add(entry))
            .map(|()| has_replaced)
    }
}

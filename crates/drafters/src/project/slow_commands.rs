//! Ranks the slow commands of one project by the seconds that running them early would save.

use runahead_engine::{Draft, DraftTurn, QUICK_CALL_SECONDS, When};
use runahead_trajectory::Call;
use serde::{Deserialize, Serialize};

use super::ProjectCommand;

const MOST_COMMANDS: usize = 64;
const LONGEST_COMMAND: usize = 4096;

/// This many commands are proposed. The engine passes over those that have met a barrier.
const PROPOSED: usize = 12;

/// A command's chance is the mean of two moving averages of whether it was the agent's slow command.
/// The newest has these weights, so one average follows the task and the other the project's habits.
const NEWEST_WEIGHTS: [f64; 2] = [0.3, 0.02];

/// This is the chance that a command is followed by the one that followed it last time.
const CHANCE_OF_SAME_ORDER: f64 = 0.5;

/// `Start` is whatever else the owner keeps with each command.
#[derive(Clone, Serialize, Deserialize)]
pub struct SlowCommands<Start = ()> {
    /// The command that promises the most seconds comes first.
    pub commands: Vec<SlowCommand<Start>>,
    /// A command that had been the only one would have these averages.
    totals: [f64; 2],
    /// The last slow command, unless an edit has come since.
    #[serde(skip)]
    last: Option<ProjectCommand>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SlowCommand<Start> {
    #[serde(flatten)]
    pub what: ProjectCommand,
    /// The longest time that it has taken.
    pub seconds: f64,
    averages: [f64; 2],
    /// The slow command that last followed it with no edit between.
    next: Option<ProjectCommand>,
    pub start: Start,
}

impl<Start> Default for SlowCommands<Start> {
    fn default() -> Self {
        Self { commands: Vec::new(), totals: [0.0; 2], last: None }
    }
}

impl SlowCommands {
    /// Learns from a line that held these commands, if it was slow. One that was served early took
    /// no time, but is as slow as before.
    pub fn learn_line(&mut self, mut commands: Vec<ProjectCommand>, seconds: f64) {
        commands.retain(|what| seconds > QUICK_CALL_SECONDS || self.find(what).is_some());
        let share = seconds / commands.len() as f64;
        self.learn(commands.into_iter().map(|what| (what, share, ())).collect());
    }
}

impl<Start> SlowCommands<Start> {
    pub fn find(&self, what: &ProjectCommand) -> Option<&SlowCommand<Start>> {
        self.commands.iter().find(|slow| slow.what == *what)
    }

    /// Returns the chance that this is among the agent's next slow commands.
    pub fn chance(&self, slow: &SlowCommand<Start>) -> f64 {
        chance(slow.averages, self.totals)
    }

    pub fn note_edit(&mut self) {
        self.last = None;
    }

    /// Learns from one slow line of the agent. Each of its commands comes with its seconds.
    pub fn learn(&mut self, mut line: Vec<(ProjectCommand, f64, Start)>) {
        line.retain(|(what, ..)| what.command.len() <= LONGEST_COMMAND);
        if line.is_empty() {
            return;
        }
        let aged = |averages: [f64; 2]| [0, 1].map(|at| averages[at] * (1.0 - NEWEST_WEIGHTS[at]));
        let raised = |averages: [f64; 2]| [0, 1].map(|at| averages[at] + NEWEST_WEIGHTS[at]);
        self.totals = raised(aged(self.totals));
        self.commands.iter_mut().for_each(|slow| slow.averages = aged(slow.averages));
        for (what, seconds, start) in line {
            let last = self.last.replace(what.clone()).filter(|last| *last != what);
            for slow in self.commands.iter_mut().filter(|slow| Some(&slow.what) == last.as_ref()) {
                slow.next = Some(what.clone());
            }
            let known = self.commands.extract_if(.., |slow| slow.what == what).next();
            let (longest, averages, next) =
                known.map(|slow| (slow.seconds, slow.averages, slow.next)).unwrap_or_default();
            let (seconds, averages) = (seconds.max(longest), raised(averages));
            self.commands.push(SlowCommand { what, seconds, averages, next, start });
        }
        let promise = |slow: &SlowCommand<Start>| chance(slow.averages, self.totals) * slow.seconds;
        self.commands.sort_by(|one, other| promise(other).total_cmp(&promise(one)));
        self.commands.truncate(MOST_COMMANDS);
    }

    /// Lists the commands that are worth guessing. Each comes with the one that is expected to
    /// follow it.
    pub fn proposals(
        &self,
    ) -> impl Iterator<Item = (&SlowCommand<Start>, Option<&SlowCommand<Start>>)> {
        let proposed = self.commands.iter().take(PROPOSED);
        proposed.map(|slow| (slow, slow.next.as_ref().and_then(|next| self.find(next))))
    }

    /// Returns the standing guesses. A follower also runs on top of its leader, since a build that
    /// ran beside another is mostly stale once that one is committed.
    pub fn drafts(
        &self,
        has_edited: bool,
        call_of: impl Fn(&ProjectCommand) -> Call,
    ) -> Vec<Draft> {
        let turn = |slow: &SlowCommand<Start>, chance| {
            let mut turn = DraftTurn::new(vec![call_of(&slow.what)], chance);
            turn.seconds = Some(slow.seconds);
            turn
        };
        let chain = |(slow, next): (_, Option<_>)| {
            let next = next.map(|next| turn(next, CHANCE_OF_SAME_ORDER));
            let mut draft =
                Draft::new([turn(slow, self.chance(slow))].into_iter().chain(next).collect());
            draft.when = if has_edited { When::Soon } else { When::AfterEdit };
            draft
        };
        self.proposals().map(chain).collect()
    }
}

fn chance(averages: [f64; 2], totals: [f64; 2]) -> f64 {
    (averages[0] / totals[0]).midpoint(averages[1] / totals[1]).clamp(0.0, 1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a command with its seconds, or `edit`.
    fn guesses_after(steps: &[(&str, f64)]) -> Vec<String> {
        let mut commands = SlowCommands::default();
        for &(line, seconds) in steps {
            match line {
                "edit" => commands.note_edit(),
                _ => commands
                    .learn_line(ProjectCommand::all_in(&Call::bash(line), "/ws".as_ref()), seconds),
            }
        }
        let chain = |draft: Draft| {
            let commands = draft
                .turns
                .iter()
                .map(|turn| turn.calls[0].arguments()["command"].as_str().unwrap());
            Vec::from_iter(commands).join(", ")
        };
        commands.drafts(true, ProjectCommand::call).into_iter().map(chain).collect()
    }

    #[test]
    fn a_program_is_known_in_any_line_and_ranked_by_the_seconds_that_it_promises() {
        let steps = [
            ("cd /ws && make 2>&1 | tail", 9.0),
            ("edit", 0.0),
            ("lint; git diff", 1.0),
            ("edit", 0.0),
            ("make | grep a", 0.01),
        ];
        assert_eq!(guesses_after(&steps), ["make", "lint"]);
    }

    #[test]
    fn a_command_is_also_guessed_on_top_of_the_one_that_it_followed() {
        assert_eq!(
            guesses_after(&[("lint", 1.0), ("cd a && make", 9.0)]),
            ["cd $'a' && make", "lint, cd $'a' && make"]
        );
    }

    #[test]
    fn what_is_quick_or_waits_is_not_guessed() {
        assert!(guesses_after(&[("make", 0.1), ("sleep 9", 9.0), ("git push", 9.0)]).is_empty());
    }
}

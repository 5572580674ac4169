//! Proposes commands that differ a little from one that the run has just made.

use runahead_trajectory::{Action, Call, ServedFrom};

use super::digest::{LONG_COMMAND, Origin};
use super::history::History;
use super::tokens::{self, Key, key};

/// Only the commands of this many recent turns are varied.
const REACH: usize = 6;

/// A command that took longer than this counts as slow.
const SLOW_SECONDS: f64 = 0.15;

#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub(super) enum Variation {
    /// The last of several commands is run alone.
    LastPart = 1,
    /// The last argument is cut back to the folder or module above.
    Widened,
    /// A path is replaced by one with the same extension from the latest turn.
    Retargeted,
}

impl Variation {
    pub(super) const ALL: [Self; 3] = [Self::LastPart, Self::Widened, Self::Retargeted];

    /// Returns the label of a turn that varies an earlier one in this way.
    pub(super) fn key(self) -> Key {
        key(("variation", self))
    }
}

/// Holds a call that varies the command of the turn that is `age` turns old.
pub(super) struct Varied {
    pub(super) call: Call,
    pub(super) variation: Variation,
    pub(super) age: usize,
}

/// Returns the variations of the recent commands, those of the newest first.
pub(super) fn variations(history: &History) -> Vec<Varied> {
    let latest = history.turns.iter().take(1).flat_map(|turn| &turn.mentions);
    let arguments = latest.filter(|mention| mention.origin == Origin::Argument);
    let target = arguments.map(|mention| &*mention.text).find(|text| tokens::is_path(text));
    let mut found = Vec::new();
    for (age, digest) in history.turns.iter().enumerate().take(REACH) {
        let Some(call) = digest.turn.calls().last().filter(|_| digest.is_actors()) else {
            continue;
        };
        let short = tokens::text(call).filter(|text| text.len() < LONG_COMMAND);
        let line = short.filter(|text| !text.contains('\n'));
        let calls = [
            digest.last_part.clone(),
            line.filter(|_| age < 2).and_then(|line| tokens::with_text(call, widened(line)?)),
            line.and_then(|line| tokens::with_text(call, &retargeted(line, target?)?)),
        ];
        let varied =
            |(call, variation): (Option<_>, _)| Some(Varied { call: call?, variation, age });
        found.extend(calls.into_iter().zip(Variation::ALL).filter_map(varied));
    }
    found
}

/// Yields up to two variations of slow commands. A command that was served from a speculation ran
/// early, so it may have been slow too.
pub(super) fn of_slow_commands(history: &History) -> impl Iterator<Item = Call> {
    let is_slow = |Action { tool_seconds, served_from, .. }: &Action| {
        *tool_seconds > Some(SLOW_SECONDS) || *served_from == Some(ServedFrom::Speculation)
    };
    let is_wanted = move |varied: &Varied| {
        let original = history.turns[varied.age].turn.actions.last();
        varied.variation != Variation::LastPart && original.is_some_and(is_slow)
    };
    variations(history).into_iter().filter(is_wanted).map(|varied| varied.call).take(2)
}

fn widened(command: &str) -> Option<&str> {
    let argument = command.trim_end_matches('/').rsplit_once(' ')?.1;
    let kept = match argument.rfind('/') {
        Some(slash) => slash + 1,
        None => argument.rfind('.').filter(|_| !tokens::is_path(argument))?,
    };
    Some(&command[..command.trim_end_matches('/').len() - argument.len() + kept])
}

fn retargeted(command: &str, target: &str) -> Option<String> {
    let extension = tokens::extension(target)?;
    let has_extension = |word: &&str| tokens::extension(word) == Some(extension);
    let path = tokens::words(command).filter(has_extension).last()?;
    let (path, target) = (path.trim_start_matches("./"), target.trim_start_matches("./"));
    (path != target).then(|| command.replace(path, target))
}

#[cfg(test)]
mod tests {
    use super::super::tests::{history, shell};
    use super::*;

    #[test]
    fn only_a_slow_command_has_its_variations_tried() {
        let tried = |seconds| {
            let mut turn = shell("cd a && check src/one.rs", "");
            turn.actions[0].tool_seconds = Some(seconds);
            Vec::from_iter(of_slow_commands(&history([turn])))
        };
        assert_eq!([tried(0.1), tried(1.0)], [vec![], vec![Call::bash("cd a && check src/")]]);
    }

    #[test]
    fn a_command_is_widened_to_what_holds_its_last_argument() {
        assert_eq!(widened("check src/é/one.rs"), Some("check src/é/"));
        assert_eq!(widened("check src/parts/"), Some("check src/"));
        assert_eq!(widened("check parts.test_one"), Some("check parts"));
        assert_eq!([widened("check one.rs"), widened("./check")], [None; 2]);
    }

    #[test]
    fn only_a_path_of_the_same_kind_is_replaced() {
        assert_eq!(retargeted("./bin/a.sh -v", "bin/b.sh").unwrap(), "./bin/b.sh -v");
        assert_eq!([retargeted("./a.sh", "b.txt"), retargeted("./a.sh", "a.sh")], [None, None]);
    }
}

//! Commands that differ a little from one that the run has just made.

use runahead_trajectory::{Action, Call, ServedFrom};

use super::digest::Origin;
use super::history::History;
use super::tokens::{self, Key, key};

/// How many turns back a command is still varied.
const REACH: usize = 6;

const SLOW_SECONDS: f64 = 0.15;

/// A longer command is not typed again.
const LONGEST: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Hash)]
pub(super) enum Variation {
    /// The last of several commands, alone.
    LastPart = 1,
    /// Its last argument cut back to the folder or module above.
    Widened,
    /// Its path replaced by one of the same kind from the latest turn.
    Retargeted,
}

impl Variation {
    pub(super) const ALL: [Self; 3] = [Self::LastPart, Self::Widened, Self::Retargeted];

    /// Describes a turn that varies an earlier one in this way.
    pub(super) fn key(self) -> Key {
        key(("variation", self))
    }
}

/// Each comes with the age of the turn that it varies.
pub(super) fn variations(history: &History) -> Vec<(Call, Variation, usize)> {
    let latest = history.turns.iter().take(1).flat_map(|it| &it.mentions);
    let target = latest
        .filter(|it| it.origin == Origin::Argument)
        .map(|it| &*it.text)
        .find(|it| tokens::is_path(it));
    let mut found = Vec::new();
    for (age, digest) in history.turns.iter().enumerate().take(REACH) {
        let call = digest.turn.calls().last().filter(|_| digest.is_actors());
        let Some((call, command)) = call.zip(call.and_then(tokens::text)) else { continue };
        let short = Some(command).filter(|it| it.len() < LONGEST && !it.contains('\n'));
        let commands = [
            (last_part(command).map(String::from), Variation::LastPart),
            (short.filter(|_| age < 2).and_then(widened).map(String::from), Variation::Widened),
            (short.zip(target).and_then(|(it, to)| retargeted(it, to)), Variation::Retargeted),
        ];
        let varied =
            |(command, way): (Option<String>, _)| Some((with_text(call, command?)?, way, age));
        found.extend(commands.into_iter().filter_map(varied));
    }
    found
}

/// The variations of the commands that took a while, or that ran early and so may have.
pub(super) fn of_slow_commands(history: &History) -> impl Iterator<Item = Call> {
    let is_slow = |it: &Action| {
        it.tool_seconds > Some(SLOW_SECONDS) || it.served_from == Some(ServedFrom::Speculation)
    };
    let is_wanted = move |(_, way, age): &(Call, Variation, usize)| {
        let action = history.turns.get(*age).and_then(|it| it.turn.actions.last());
        *way != Variation::LastPart && action.is_some_and(is_slow)
    };
    variations(history).into_iter().filter(is_wanted).map(|it| it.0).take(2)
}

fn last_part(command: &str) -> Option<&str> {
    let part = command.rsplit('\n').next()?.rsplit("&& ").next()?;
    (part.len() < command.len().min(LONGEST) && part.contains(' ')).then_some(part)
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
    let path =
        tokens::words(command).filter(|it| tokens::extension(it) == Some(extension)).last()?;
    let (path, target) = (path.trim_start_matches("./"), target.trim_start_matches("./"));
    (path != target).then(|| command.replace(path, target))
}

fn with_text(call: &Call, text: String) -> Option<Call> {
    let field = call.arguments().as_object()?.keys().next()?;
    Some(Call::new(call.name(), serde_json::json!({ field: text })))
}

#[cfg(test)]
mod tests {
    use super::*;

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

//! Judges from a call's text what it does, for estimates in which nothing runs.
//!
//! The judgement rests on the names of well-known tools and programs, so it can be wrong. Nothing
//! is ever committed on it.

mod programs;
mod tools;

pub(crate) use self::tools::ToolKind;
use crate::Call;

/// Says what a call does, as far as that limits how early it could run.
#[derive(Debug, Default)]
pub struct Activity {
    /// The call runs a command line in a shell.
    pub is_command: bool,
    /// This names the program that is likeliest to take a command's time, such as `cargo test`.
    pub program: Option<String>,
    /// The call changes the project's files, which outdates any earlier run of a later command.
    pub edits: bool,
    /// The call sleeps, uses the network, polls or starts a subagent, so it cannot run early.
    pub waits: bool,
}

impl Activity {
    pub fn of(call: &Call) -> Self {
        match ToolKind::of(call) {
            ToolKind::Shell(line) => Self::of_command(line),
            ToolKind::Edit => Self { edits: true, ..Self::default() },
            ToolKind::Waiting => Self { waits: true, ..Self::default() },
            ToolKind::Subagent => Self { waits: true, edits: true, ..Self::default() },
            ToolKind::Quick | ToolKind::Other => Self::default(),
        }
    }

    fn of_command(line: &str) -> Self {
        let line = runahead_bash::parse(line);
        let (commands, outputs) =
            line.map(|line| (line.commands, line.outputs)).unwrap_or_default();
        let programs = commands.into_iter().map(|command| programs::unwrapped(command.words));
        let programs = Vec::from_iter(programs.filter(|words| !words.is_empty()));
        Self {
            is_command: true,
            edits: programs.iter().any(|words| programs::edits(words))
                || outputs.iter().any(|path| !programs::is_scratch(path)),
            waits: programs.iter().any(|words| programs::waits(words)),
            program: programs::slowest(&programs),
        }
    }
}

/// Returns the line that a call runs in a shell, if it runs one.
pub fn command_line(call: &Call) -> Option<&str> {
    match ToolKind::of(call) {
        ToolKind::Shell(line) => Some(line),
        _ => None,
    }
}

/// Follows a run, and says how much of each call a perfect guess could have run before the actor
/// asked for it. A call can start no earlier than the end of the last edit.
#[derive(Debug, Default)]
pub struct EditClock {
    seconds_since_edit: f64,
}

impl EditClock {
    /// Lets the time of the model or of a person go by.
    pub fn wait(&mut self, seconds: f64) {
        self.seconds_since_edit += seconds;
    }

    /// Lets a call go by, and returns how many of its seconds could have been hidden.
    pub fn call(&mut self, activity: &Activity, seconds: f64) -> f64 {
        let hideable = if activity.waits { 0.0 } else { seconds.min(self.seconds_since_edit) };
        self.seconds_since_edit =
            if activity.edits { 0.0 } else { self.seconds_since_edit + seconds };
        hideable
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_command_that_sleeps_or_uses_the_network_waits() {
        let waits = |line: &&str| Activity::of(&Call::bash(line)).waits;
        let remote = [
            "make && git -C lid push",
            "timeout 60 gh pr checks 1",
            "until [ -f a ]; do sleep 1; done",
            "python3 -m pip install six",
            "uv pip install six",
        ];
        assert_eq!(Vec::from_iter(remote.into_iter().filter(waits)), remote);
        let local = ["cargo test install", "grep 'sleep 1; curl' a", "git log", "npm run update"];
        assert_eq!(local.into_iter().find(waits), None);
    }

    #[test]
    fn an_edit_is_known_in_a_tool_and_in_the_shell() {
        let edits = |line: &&str| Activity::of(&Call::bash(line)).edits;
        let changes = ["sed -i s/a/b/ c", "cat <<E > a.py\n1\nE", "git checkout .", "cargo fmt"];
        assert_eq!(Vec::from_iter(changes.into_iter().filter(edits)), changes);
        let reads = ["sed -n 1p a", "make >/tmp/a 2>&1", "wc <a", "cargo fmt --check", "ls '>' a"];
        assert_eq!(reads.into_iter().find(edits), None);
        let editor = |command| Call::new("str_replace_editor", json!({ "command": command }));
        assert_eq!(["view", "create"].map(|verb| Activity::of(&editor(verb)).edits), [false, true]);
    }

    #[test]
    fn a_command_is_known_by_its_slow_program_and_verb() {
        for (line, program) in [
            ("cd /repo && CI=1 .venv/bin/python3 -m pytest -q | tail", "pytest"),
            ("git status; cargo fmt && timeout 9 cargo test lid", "cargo test"),
            ("export A=1; cd 'a;b' && B='c d' npm run -s build", "npm run build"),
            ("cat <<EOF > a\nmake all\nEOF", "cat"),
            ("cd a; git -C b diff HEAD", "git diff"),
        ] {
            assert_eq!(Activity::of(&Call::bash(line)).program.unwrap(), program);
        }
    }

    #[test]
    fn a_call_is_hideable_only_for_the_time_since_the_last_edit() {
        let [edit, build, fetch] =
            ["touch a", "make", "git fetch"].map(|line| Activity::of(&Call::bash(line)));
        let mut clock = EditClock::default();
        clock.wait(100.0);
        clock.call(&edit, 1.0);
        clock.wait(4.0);
        assert_eq!(clock.call(&fetch, 3.0), 0.0);
        assert_eq!([clock.call(&build, 30.0), clock.call(&build, 30.0)], [7.0, 30.0]);
    }
}

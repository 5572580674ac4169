//! Groups calls by what they do, to show where the tools' time goes.

use runahead_trajectory::Call;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Past this many kinds, the lesser half is forgotten.
const MOST_KINDS: usize = 4096;
const SHOWN: usize = 8;

#[derive(Debug, Clone, Default, Serialize)]
pub struct CallKind {
    pub kind: String,
    pub calls: u64,
    /// An upper bound, where the log merges it with the model's time.
    pub seconds: f64,
    /// The share of its calls in the sample that the drafter would have started.
    pub guessed: Option<f64>,
}

/// For each kind, how many of its calls were guessed, and how many there were.
pub(crate) type Guessed = FxHashMap<String, (u64, u64)>;

#[derive(Default)]
pub(crate) struct Kinds(FxHashMap<String, (f64, u64)>);

impl Kinds {
    pub(crate) fn add(&mut self, call: &Call, seconds: f64) {
        let sums = self.0.entry(kind(call)).or_default();
        *sums = (sums.0 + seconds, sums.1 + 1);
        if self.0.len() > MOST_KINDS {
            self.0 = std::mem::take(self).ranked().take(MOST_KINDS / 2).collect();
        }
    }

    pub(crate) fn most_worth_hiding(self, guessed: &Guessed) -> Vec<CallKind> {
        let describe = |(kind, (seconds, calls))| {
            let guessed = guessed.get(&kind).map(|&(hits, all)| hits as f64 / all as f64);
            CallKind { kind, calls, seconds, guessed }
        };
        self.ranked().take(SHOWN).map(describe).collect()
    }

    fn ranked(self) -> impl Iterator<Item = (String, (f64, u64))> {
        let mut kinds = Vec::from_iter(self.0);
        kinds.sort_by(|(a, one), (b, other)| {
            other.0.total_cmp(&one.0).then(other.1.cmp(&one.1)).then(a.cmp(b))
        });
        kinds.into_iter()
    }
}

/// A call's tool and, for a command, its program and what that is told to do.
pub(crate) fn kind(call: &Call) -> String {
    let command = ["command", "cmd"].iter().find_map(|name| call.arguments().get(name));
    let command =
        command.and_then(|it| it.as_array().and_then(|words| words.last()).unwrap_or(it).as_str());
    let first_line = command.and_then(|it| it.trim_start().lines().next()).unwrap_or_default();
    let sets_the_stage = |part: &&str| {
        matches!(part.split_whitespace().next(), None | Some("cd" | "export" | "source" | "."))
    };
    let part = first_line.split([';', '&', '|']).find(|part| !sets_the_stage(part));
    let words = part.unwrap_or_default().split_whitespace().skip_while(|word| word.contains('='));
    let mut words =
        words.filter(|&word| word != "-m").map(|word| word.rsplit('/').next().unwrap_or(word));
    let Some(program) = words.next() else { return call.name().into() };
    let is_a_verb =
        |word: &&str| match program.trim_end_matches(|it: char| it.is_numeric() || it == '.') {
            "python" | "node" | "bash" | "sh" | "git" | "cargo" | "go" | "npm" | "npx" | "pnpm"
            | "yarn" | "make" | "pip" | "uv" | "docker" => {
                word.starts_with(|it: char| it.is_alphabetic() || it == '-')
            }
            _ => false,
        };
    let verb = words.next().filter(is_a_verb).unwrap_or_default();
    format!("{}: {program} {verb}", call.name()).trim_end().chars().take(60).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_known_by_its_program_and_verb() {
        let of = |command| kind(&Call::bash(command));
        assert_eq!(
            of("cd /repo && CI=1 .venv/bin/python3 -m pytest -q | tail"),
            "bash: python3 pytest"
        );
        assert_eq!(of("cat <<EOF > a\nmake all\nEOF"), "bash: cat");
        assert_eq!([of("git diff HEAD"), of("cd /repo")], ["bash: git diff", "bash"]);
    }

    #[test]
    fn a_costly_kind_outlives_any_number_of_cheap_ones() {
        let mut kinds = Kinds::default();
        kinds.add(&Call::bash("make"), 9.0);
        (0..3 * MOST_KINDS).for_each(|it| kinds.add(&Call::bash(&format!("tool{it}")), 0.1));
        assert!(kinds.0.len() <= MOST_KINDS);
        assert_eq!(kinds.most_worth_hiding(&Guessed::default())[0].kind, "bash: make");
    }
}

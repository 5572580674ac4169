//! Groups calls by what they do, to show where the tools' time goes.

use runahead_trajectory::Call;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// When there are more kinds than this, the half with the least time is forgotten.
const MOST_KINDS: usize = 4096;
const SHOWN: usize = 8;

/// The first argument of these programs says what they do, so it is a part of their kind.
const PROGRAMS_WITH_VERBS: &str =
    "python node bash sh git cargo go npm npx pnpm yarn make pip uv docker";

/// Sums the calls of one kind, such as `bash: cargo test`.
#[derive(Debug, Clone, Default, Serialize)]
pub struct CallKind {
    pub kind: String,
    pub calls: u64,
    /// The time is an upper bound where the log merges it with the model's time.
    pub seconds: f64,
    /// The drafter would have started this share of the kind's calls in the sample.
    pub guessed: Option<f64>,
}

/// Says, for each kind, how many of its calls were guessed, and how many there were.
pub(crate) type Guessed = FxHashMap<String, (u64, u64)>;

#[derive(Default)]
pub(crate) struct Kinds {
    /// Each kind has its seconds and its number of calls.
    totals: FxHashMap<String, (f64, u64)>,
}

impl Kinds {
    pub(crate) fn add(&mut self, call: &Call, seconds: f64) {
        let (total, calls) = self.totals.entry(kind(call)).or_default();
        (*total, *calls) = (*total + seconds, *calls + 1);
        if self.totals.len() > MOST_KINDS {
            self.totals = std::mem::take(self).ranked().take(MOST_KINDS / 2).collect();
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
        let mut kinds = Vec::from_iter(self.totals);
        kinds.sort_by(|(a, (seconds_a, calls_a)), (b, (seconds_b, calls_b))| {
            seconds_b.total_cmp(seconds_a).then(calls_b.cmp(calls_a)).then(a.cmp(b))
        });
        kinds.into_iter()
    }
}

/// Names a call by its tool and, for a command, by its first real program and that program's verb.
/// A command that the parser refuses is named by its tool alone.
pub(crate) fn kind(call: &Call) -> String {
    let argument = ["command", "cmd"].iter().find_map(|name| call.arguments().get(name));
    let script =
        argument.map(|value| value.as_array().and_then(|argv| argv.last()).unwrap_or(value));
    let line = script.and_then(|script| runahead_bash::parse(script.as_str()?));
    let mut commands =
        line.iter().flat_map(|line| &line.commands).map(|command| &command.words[..]);
    let is_setup = |program: &String| ["cd", "source", "."].contains(&program.as_str());
    let words = commands.find(|words| !words.first().is_some_and(is_setup));
    let words = words.into_iter().flatten().filter(|&word| word != "-m");
    let mut names = words.map(|word| word.rsplit('/').next().unwrap_or(word));
    let Some(program) = names.next() else { return call.name().into() };
    let unversioned = program.trim_end_matches(|c: char| c.is_numeric() || c == '.');
    let has_verbs = PROGRAMS_WITH_VERBS.split(' ').any(|known| known == unversioned);
    let is_verb = |word: &&str| word.starts_with(|c: char| c.is_alphabetic() || c == '-');
    let verb = names.next().filter(|word| has_verbs && is_verb(word)).unwrap_or_default();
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
        assert_eq!(of("export A=1; cd 'a;b' && B='c d' make all"), "bash: make all");
    }

    #[test]
    fn a_costly_kind_outlives_any_number_of_cheap_ones() {
        let mut kinds = Kinds::default();
        kinds.add(&Call::bash("make"), 9.0);
        (0..3 * MOST_KINDS).for_each(|n| kinds.add(&Call::bash(&format!("tool{n}")), 0.1));
        assert!(kinds.totals.len() <= MOST_KINDS);
        assert_eq!(kinds.most_worth_hiding(&Guessed::default())[0].kind, "bash: make");
    }
}

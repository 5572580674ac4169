//! The things that are true of a history, as keys that can be counted and weighed.

use runahead_trajectory::Speaker;
use rustc_hash::FxHashMap;

use super::history::History;
use super::tokens::{self, Key, key};

/// Each fact with its strength. A long text shares a fixed strength among its words.
pub(super) type Facts = Vec<(Key, f32)>;

/// How many turns back results still describe the state.
const STATE_TURNS: usize = 24;

pub(super) fn facts(history: &History) -> Facts {
    let calls = |age| history.at(age, |it| it.calls);
    let kinds = |age| history.at(age, |it| it.kinds);
    let outcome = |age| history.at(age, |it| it.outcome);
    let failed = |age| history.at(age, |it| it.failed.into());
    let (actor, task) = (history.actor, history.task_key());
    let last_acted = history.turns.iter().find(|it| it.is_actors() && !it.each_call.is_empty());
    let (acted_calls, acted_kinds) = last_acted.map_or((0, 0), |it| (it.calls, it.kinds));
    let recent = [
        key(()),
        actor,
        task,
        calls(0),
        kinds(0),
        outcome(0),
        key((kinds(0), failed(0))),
        key((kinds(0), history.at(0, |it| it.phrases.len().min(1) as Key))),
        key((calls(0), calls(1))),
        key((kinds(0), kinds(1))),
        key((kinds(0), kinds(1), failed(1))),
        key((kinds(0), kinds(1), kinds(2))),
        key((calls(0), outcome(1))),
        key((outcome(0), calls(1))),
        key((actor, calls(0))),
        key((actor, kinds(0))),
        key((actor, outcome(0))),
        key((task, calls(0))),
        key((task, actor, calls(0))),
        key((task, actor)),
        key((acted_calls, kinds(0))),
        key((acted_kinds, kinds(0))),
        kinds(1),
        kinds(2),
        Key::from(history.habits.turns.min(3) + history.habits.turns.min(48) / 4),
    ];
    let mut facts: Facts =
        recent.iter().enumerate().map(|(number, fact)| (key((number, fact)), 1.0)).collect();
    let mut share = |tag: &str, keys: &mut Vec<Key>, strength: f32| {
        keys.sort_unstable();
        keys.dedup();
        let each = (strength / (keys.len() as f32).sqrt()).min(1.0);
        facts.extend(keys.iter().map(|it| (key((tag, it)), each)));
    };
    let done = history.turns.iter().flat_map(|it| &it.each_call);
    share("done", &mut done.flat_map(|&(call, kind)| [call, kind]).collect(), 4.0);
    let lately = history.turns.iter().take(4).flat_map(|it| &it.each_call);
    let commands = history.turns.iter().flat_map(|it| it.turn.calls()).filter_map(tokens::command);
    share("program", &mut commands.map(|command| key(command.split(' ').next())).collect(), 2.0);
    share("lately", &mut lately.map(|it| it.1).collect(), 1.0);
    share(
        "phrase",
        &mut history.turns.iter().take(1).flat_map(|it| &it.phrases).map(|it| it.1).collect(),
        2.0,
    );
    share("state", &mut state(history), 4.0);
    let is_answering = history.turns.front().is_some_and(|it| !it.is_actors());
    for speaker in [Speaker::User, Speaker::Actor] {
        let stems = history.last_said(speaker).into_iter().flat_map(|it| &it.stems);
        share(
            "said",
            &mut stems.take(150).map(|stem| key((speaker, is_answering, stem))).collect(),
            1.5,
        );
    }
    share(
        "task",
        &mut history.task.iter().flat_map(|it| &it.stems).take(150).copied().collect(),
        1.0,
    );
    facts
}

/// On each topic, what the latest result that touched it said.
fn state(history: &History) -> Vec<Key> {
    let mut latest: FxHashMap<Key, usize> = FxHashMap::default();
    let phrases = history
        .turns
        .iter()
        .take(STATE_TURNS)
        .enumerate()
        .flat_map(|(age, it)| it.phrases.iter().map(move |it| (age, it)));
    phrases
        .filter(|&(age, &(topic, _))| *latest.entry(topic).or_insert(age) == age)
        .map(|(_, it)| it.1)
        .take(160)
        .collect()
}

//! Trains a drafter for each tenant, on the given logs and on that tenant's own conversations.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use blake3::Hash;
use runahead_drafters::{Recipe, Source, Trained, TrainingRun};
use runahead_trajectory::{Trajectory, Turn};

use crate::lock;

/// By [`weight`]: what is remembered of all tenants, what one learns from, and what the drafters
/// that are kept have learned from together. The oldest goes first.
const MOST_REMEMBERED: usize = 32 << 20;
const MOST_LEARNED: usize = 2 << 20;
const MOST_KEPT: usize = 16 << 20;

/// Training rests this many times as long as it took.
const REST: u32 = 9;

pub(crate) struct Teacher {
    given: Vec<Trajectory>,
    /// On the given logs alone.
    trained: Arc<Trained>,
    memory: Mutex<Memory>,
    is_due: Condvar,
}

#[derive(Default)]
struct Memory {
    /// By conversation.
    runs: BTreeMap<u64, Run>,
    weight: usize,
    due: VecDeque<Hash>,
    drafters: VecDeque<(Hash, Arc<Trained>, usize)>,
}

struct Run {
    tenant: Hash,
    trajectory: Arc<Trajectory>,
    weight: usize,
}

/// A turn's bytes, and as much for the turn itself as a short one costs to learn from.
pub(crate) fn weight(turn: &Turn) -> usize {
    let results = turn.actions.iter().flat_map(|it| &it.result).map(|it| it.content.len());
    let arguments = turn.calls().map(|it| it.arguments_text().len());
    1024 + turn.text.len() + results.chain(arguments).sum::<usize>()
}

impl Teacher {
    /// Trains on the given logs, and leaves a thread to do the rest.
    pub(crate) fn start(mut given: Vec<Trajectory>) -> Arc<Self> {
        // A tool's message has no exit code, so a guess with one would never come true.
        let actions = given.iter_mut().flat_map(|it| &mut it.turns).flat_map(|it| &mut it.actions);
        actions.flat_map(|it| &mut it.result).for_each(|it| it.exit_code = None);
        let (trained, (memory, is_due)) = (train(given.iter()), Default::default());
        let teacher = Arc::new(Self { given, trained, memory, is_due });
        let own = teacher.clone();
        std::thread::spawn(move || {
            loop {
                own.teach_next();
            }
        });
        teacher
    }

    pub(crate) fn latest(&self, tenant: Hash) -> Arc<Trained> {
        let memory = lock(&self.memory);
        memory.drafters.iter().find(|it| it.0 == tenant).map_or(&self.trained, |it| &it.1).clone()
    }

    /// Takes in the turns that a conversation has gained.
    pub(crate) fn note(&self, tenant: Hash, conversation: u64, run: &Trajectory) {
        let memory = &mut *lock(&self.memory);
        let known = memory.runs.entry(conversation).or_insert_with(|| {
            let (task, model) = (run.task.clone(), run.model.clone());
            Run {
                tenant,
                trajectory: Trajectory { task, model, ..Trajectory::default() }.into(),
                weight: 0,
            }
        });
        for turn in &run.turns[known.trajectory.turns.len()..] {
            if known.weight + weight(turn) > MOST_LEARNED / 2 {
                break;
            }
            Arc::make_mut(&mut known.trajectory).turns.push(turn.clone());
            known.weight += weight(turn);
            memory.weight += weight(turn);
            if !memory.due.contains(&tenant) {
                memory.due.push_back(tenant);
                self.is_due.notify_one();
            }
        }
        while memory.weight > MOST_REMEMBERED {
            memory.weight -= memory.runs.pop_first().map_or(0, |it| it.1.weight);
        }
    }

    fn teach_next(&self) {
        let memory = self.is_due.wait_while(lock(&self.memory), |it| it.due.is_empty());
        let mut memory = memory.expect("no holder panics");
        let tenant = memory.due.pop_front().expect("one is due");
        let mut total = 0;
        let newest = memory.runs.values().rev().filter(|it| it.tenant == tenant).take_while(|it| {
            total += it.weight;
            total <= MOST_LEARNED
        });
        let runs = Vec::from_iter(newest.map(|it| it.trajectory.clone()));
        drop(memory);
        // A drafter learns from its own conversation by itself.
        if runs.len() < 2 {
            return;
        }
        let (began, all) =
            (Instant::now(), || self.given.iter().chain(runs.iter().map(|it| &**it)));
        let entry = (tenant, train(all()), all().flat_map(|it| &it.turns).map(weight).sum());
        let mut memory = lock(&self.memory);
        let drafters = &mut memory.drafters;
        drafters.retain(|it| it.0 != tenant);
        drafters.push_back(entry);
        while drafters.len() > 1 && drafters.iter().map(|it| it.2).sum::<usize>() > MOST_KEPT {
            drafters.pop_front();
        }
        drop(memory);
        std::thread::sleep(began.elapsed() * REST);
    }
}

fn train<'a>(runs: impl Iterator<Item = &'a Trajectory>) -> Arc<Trained> {
    let runs = runs.map(|trajectory| TrainingRun { trajectory, group: trajectory.task.clone() });
    let trained = Recipe::Learned(Source::DEFAULT.into()).train(&Vec::from_iter(runs));
    trained.expect("only an outside drafter can fail to train").into()
}

//! The values that a history has mentioned, and the traits by which an argument picks among them.

use arrayvec::ArrayVec;
use indexmap::IndexSet;
use runahead_trajectory::Speaker;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::digest::{Digest, Mention, Origin};
use super::history::History;
use super::tokens::{self, Key, key, name_of};

/// How many values are kept, the most recent first, and how many paths others are derived from.
const VALUES: usize = 260;
const PATHS: usize = 28;

/// A value with this many traits gains no more for the places where it stood.
const TRAITS: usize = 12;

/// It may still gain four for each origin, seven for its relations, and the bias.
const MOST_TRAITS: usize = TRAITS + 4 * 4 + 7 + 1;

pub(super) struct Value<'a> {
    pub(super) text: &'a str,
    pub(super) form: Key,
    /// Its traits, by where they stand among [`Values::traits`].
    pub(super) traits: ArrayVec<u16, MOST_TRAITS>,
    /// It has been an argument before.
    pub(super) is_used: bool,
    /// The list in which it was last given: the turn's age, and the place.
    pub(super) list: Option<(usize, Key)>,
}

pub(super) struct Values<'a> {
    pub(super) all: Vec<Value<'a>>,
    /// Each trait that any of them has, once.
    pub(super) traits: IndexSet<Key, FxBuildHasher>,
    /// Those that others may be derived from, with the number of folders in each.
    paths: Vec<(usize, usize)>,
    index: FxHashMap<Key, usize>,
    turns: Vec<&'a Digest>,
}

impl<'a> Values<'a> {
    pub(super) fn new(history: &'a History) -> Self {
        let is_forgotten = |task: &&std::sync::Arc<Digest>| {
            !history.turns.iter().any(|it| std::ptr::eq(&**it, &***task))
        };
        let turns = history
            .turns
            .iter()
            .chain(history.task.iter().filter(is_forgotten))
            .map(|it| &**it)
            .collect();
        let (traits, paths, index) = Default::default();
        let mut values = Self { all: Vec::with_capacity(VALUES), traits, paths, index, turns };
        values.index.reserve(VALUES);
        values.traits.reserve(2 * VALUES);
        let said = history.last_said(Speaker::User).map_or(&[][..], |it| &it.stems);
        let is_said = |stems: &[Key], label: &[Key]| {
            !label.is_empty() && label.iter().all(|it| stems.binary_search(it).is_ok())
        };
        let users: Vec<_> = values.turns.iter().copied().filter(|it| !it.is_actors()).collect();
        let mut ranks: FxHashMap<(Key, Origin), usize> = FxHashMap::default();
        let mut origins: Vec<u8> = Vec::new();
        for (age, digest) in values.turns.clone().into_iter().enumerate() {
            for mention in digest.mentions.iter().take(if age < 12 { usize::MAX } else { 60 }) {
                let Some(value) = values.enter(mention, age) else { continue };
                origins.resize(origins.len().max(value + 1), 0);
                let (seen, value) = (&mut origins[value], &mut values.all[value]);
                value.is_used |= mention.origin == Origin::Argument;
                let place = key((mention.origin, mention.place));
                let mut number = |it| values.traits.insert_full(it).0 as u16;
                if value.traits.len() < TRAITS {
                    let place = number(place);
                    if !value.traits.contains(&place) {
                        value.traits.push(place);
                    }
                }
                if *seen & 1 << mention.origin as u8 == 0 {
                    *seen |= 1 << mention.origin as u8;
                    let rank = ranks.entry((mention.form, mention.origin)).or_default();
                    let traits = [
                        key(("age", mention.origin, bucket(age))),
                        key(("rank", mention.origin, bucket(*rank))),
                        key((place, bucket(age).min(2))),
                    ];
                    value.traits.extend(traits.map(&mut number));
                    *rank += 1;
                    if users.iter().any(|user| is_said(&user.stems, &mention.label)) {
                        value.traits.push(number(key(("named", is_said(said, &mention.label)))));
                    }
                }
                if mention.origin != Origin::Argument {
                    value.list.get_or_insert((age, mention.place));
                }
            }
        }
        values.add_relations(&origins);
        values.choose_paths();
        values
    }

    fn enter(&mut self, mention: &'a Mention, age: usize) -> Option<usize> {
        if let Some(&known) = self.index.get(&mention.id) {
            return Some(known);
        }
        // Results are many, and must not crowd out what the actor or the user named.
        let limit =
            if mention.origin == Origin::Result && age > 3 { VALUES * 3 / 4 } else { VALUES };
        (self.all.len() < limit).then(|| {
            self.index.insert(mention.id, self.all.len());
            self.all.push(Value {
                text: &mention.text,
                form: mention.form,
                traits: ArrayVec::new(),
                is_used: false,
                list: None,
            });
            self.all.len() - 1
        })
    }

    /// Traits that depend on the other values: the next of a list, and likeness to recent work.
    fn add_relations(&mut self, origins: &[u8]) {
        let worked_on = self.all.iter().filter(|it| it.is_used && it.text.contains('/')).take(6);
        let worked_on: Vec<(Key, Key)> = worked_on
            .filter_map(|it| Some((tokens::stems(name_of(it.text)).last()?, key(it.text))))
            .collect();
        let mut unused_before: FxHashMap<(usize, Key), usize> = FxHashMap::default();
        for (value, origins) in self.all.iter_mut().zip(origins) {
            let position = value.list.filter(|_| !value.is_used).map(|list| {
                let count = unused_before.entry(list).or_default();
                std::mem::replace(count, *count + 1).min(3)
            });
            let mut number = |it| self.traits.insert_full(it).0 as u16;
            let traits =
                [key(("next", position, value.is_used)), key(("origins", origins)), value.form];
            value.traits.extend(traits.map(&mut number));
            if tokens::is_path(value.text) {
                let (own, name) = (key(value.text), name_of(value.text));
                let is_akin = tokens::stems(name)
                    .any(|stem| worked_on.iter().any(|it| it.0 == stem && it.1 != own));
                let top = value.text.trim_start_matches("./").split_once('/').map(|it| it.0);
                let shape = (tokens::extension(value.text), value.text.matches('/').count().min(3));
                let traits = [
                    key(("akin", is_akin)),
                    key(("top", top)),
                    key(shape),
                    key(("name", tokens::stems(name).next())),
                ];
                value.traits.extend(traits.map(&mut number));
            }
            // The weight of a trait that all values share is a bias.
            value.traits.push(number(0));
        }
    }

    /// Those worked on come first.
    fn choose_paths(&mut self) {
        let paths = |is_used| {
            let all = self.all.iter().enumerate();
            all.filter(move |(_, it)| it.is_used == is_used && it.text.contains('/'))
        };
        let chosen = paths(true).take(PATHS / 2).chain(paths(false)).take(PATHS);
        let depth = |path: &str| path.trim_start_matches("./").matches('/').count();
        self.paths = chosen.map(|(number, it)| (number, depth(it.text))).collect();
    }

    pub(super) fn has(&self, text: &str) -> bool {
        self.index.contains_key(&key(text))
    }

    /// The paths that other values may be derived from, of those with at least `depth` folders.
    pub(super) fn paths(&self, depth: usize) -> impl Iterator<Item = &Value<'a>> {
        self.paths.iter().filter(move |it| it.1 >= depth).map(|it| &self.all[it.0])
    }

    /// The values that were given in one list with this one and are not used yet, in their order.
    pub(super) fn rest_of_list(&self, value: &Value<'_>) -> Vec<&'a str> {
        let Some((age, place)) = value.list else { return Vec::new() };
        let is_unused =
            |it: &Mention| self.index.get(&it.id).is_some_and(|&it| !self.all[it].is_used);
        let mut seen = FxHashSet::default();
        // In prose, the items of a list follow different words.
        let is_sibling = |it: &Mention| {
            it.form == value.form && (it.place == place || it.origin != Origin::Result)
        };
        self.turns[age]
            .mentions
            .iter()
            .filter(|it| is_sibling(it) && is_unused(it) && seen.insert(it.id))
            .map(|it| &*it.text)
            .collect()
    }
}

fn bucket(count: usize) -> usize {
    if count < 4 { count } else { 2 + count.ilog2() as usize }
}

//! What the ranker sees of a proposal, and the parts of it that need no training.

use runahead_trajectory::Call;

use super::digest::{Digest, Mention, Origin};
use super::history::History;
use super::tokens::{self, Key, key};

/// Chances are as they are, and 0 where a source is silent.
#[derive(Debug, Clone, Copy)]
pub(super) enum Feature {
    Prior,
    Transition,
    TransitionDepth,
    Vote,
    Likeness,
    ExactChance,
    KindChance,
    RepeatChance,
    TemplateChance,
    FillingChance,
    DataflowChance,
    Calls,
    Length,
    TimesMade,
    Age,
    RankInKind,
    FailedLastTime,
    AgeOfLastTouch,
    AgeOfFirstWord,
    AgeOfFirstWords,
    Variation,
    VariationChance,
    AgeOfOriginal,
    FollowedSameCalls,
    FollowedSameKinds,
    Misses,
    ShareOfPrior,
    PriorRank,
    TotalPrior,
    LastFailed,
}

pub(super) const FEATURES: usize = Feature::LastFailed as usize + 1;

pub(super) struct Candidate {
    pub(super) id: Key,
    pub(super) calls: Vec<Call>,
    pub(super) features: [f32; FEATURES],
}

impl Candidate {
    /// The chance that it gets before the ranker has its say.
    pub(super) fn prior(&self) -> f32 {
        self.get(Feature::Prior)
    }

    pub(super) fn get(&self, feature: Feature) -> f32 {
        self.features[feature as usize]
    }

    pub(super) fn set(&mut self, feature: Feature, value: f32) {
        self.features[feature as usize] = value;
    }
}

/// What this run alone says of a proposal.
pub(super) fn describe_past(candidate: &mut Candidate, history: &History) {
    let (id, kind) = (candidate.id, candidate.calls.first().map(tokens::kind));
    let turns = || history.turns.iter().enumerate();
    let last = turns().find(|(_, it)| it.calls == id);
    candidate.set(Feature::TimesMade, turns().filter(|(_, it)| it.calls == id).count() as f32);
    candidate.set(Feature::Age, last.map_or(100.0, |(age, _)| age as f32));
    candidate.set(Feature::FailedLastTime, last.map_or(0.5, |(_, it)| u8::from(it.failed).into()));
    let since = || turns().take(last.map_or(usize::MAX, |(age, _)| age));
    candidate.set(
        Feature::RankInKind,
        since().filter(|(_, it)| it.each_call.first().map(|it| it.1) == kind).count() as f32,
    );
    // A script that has been written to since it ran is likely to be run again.
    let call = candidate.calls.first().cloned();
    let command = call.as_ref().and_then(tokens::command).unwrap_or_default();
    let paths: Vec<Key> =
        tokens::words(command).filter(|word| tokens::is_path(word)).map(key).collect();
    let touches =
        |mention: &Mention| mention.origin == Origin::Argument && paths.contains(&mention.id);
    let touch = since()
        .take(if paths.is_empty() { 0 } else { 8 })
        .find(|(_, it)| it.mentions.iter().any(touches));
    candidate.set(Feature::AgeOfLastTouch, touch.map_or(100.0, |(age, _)| age as f32));
    // An actor keeps to one way of spelling a command.
    let openings = tokens::openings(command);
    for (feature, which) in [(Feature::AgeOfFirstWord, 0), (Feature::AgeOfFirstWords, 1)] {
        let alike =
            turns().find(|(_, it)| it.openings.iter().any(|it| it[which] == openings[which]));
        candidate.set(feature, alike.map_or(100.0, |(age, _)| age as f32));
    }
    let (hits, all) = followed(history, id, |it| it.calls);
    candidate.set(Feature::FollowedSameCalls, hits / (all + 0.7));
    let (hits, all) = followed(history, id, |it| it.kinds);
    candidate.set(Feature::FollowedSameKinds, hits / (all + 1.0));
}

/// Of the turns that followed one like the last: how many made these calls, and how many there were.
pub(super) fn followed(history: &History, calls: Key, part: fn(&Digest) -> Key) -> (f32, f32) {
    let alike = history
        .turns
        .iter()
        .enumerate()
        .filter(|(age, it)| it.is_actors() && history.at(age + 1, part) == history.at(0, part));
    // Recent turns count for more, so that a habit that has ended is soon dropped.
    let weighed = alike.zip(std::iter::successors(Some(1.0), |weight| Some(weight * 0.8)));
    weighed.fold((0.0, 0.0), |(hits, all), ((_, it), weight): (_, f32)| {
        (hits + if it.calls == calls { weight } else { 0.0 }, all + weight)
    })
}

/// A plain blend of the sources. With no training it is all there is; otherwise the ranker corrects it.
pub(super) fn set_priors(candidates: &mut [Candidate]) {
    for candidate in candidates.iter_mut() {
        let get = |feature| candidate.get(feature);
        let by_heart = 0.25 * get(Feature::Transition)
            + 0.1 * get(Feature::Vote)
            + 0.65 * get(Feature::ExactChance);
        let repeat = get(Feature::RepeatChance) / (1.0 + get(Feature::RankInKind)).powi(2);
        let trained = by_heart.max(get(Feature::DataflowChance)).max(repeat)
            / (1.0 + 0.2 * get(Feature::Misses));
        let recency = get(Feature::TimesMade).min(2.0) * 0.12 / (2.0 + get(Feature::Age)).sqrt();
        let variation = get(Feature::VariationChance).max(get(Feature::Variation).min(1.0) * 0.01)
            * (0.3 + get(Feature::KindChance)).min(1.0)
            * 2.0
            / (1.0 + get(Feature::AgeOfOriginal));
        let habit =
            get(Feature::FollowedSameCalls).max(get(Feature::FollowedSameKinds)).max(recency);
        candidate.set(Feature::Prior, trained.max(habit).max(variation).max(0.002));
    }
    candidates.sort_by(|a, b| b.prior().total_cmp(&a.prior()));
    let total: f32 = candidates.iter().map(Candidate::prior).sum();
    for (rank, candidate) in candidates.iter_mut().enumerate() {
        candidate.set(Feature::ShareOfPrior, candidate.prior() / total);
        candidate.set(Feature::PriorRank, rank as f32);
        candidate.set(Feature::TotalPrior, total);
    }
}

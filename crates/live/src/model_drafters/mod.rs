//! This module holds the drafters that are language models. A request to one is costly, so each is
//! asked once a turn, beside the actor, and its guesses join the other drafters' when they come.

mod feed;
mod model;
mod probe;
mod small_model;

pub(crate) use feed::ActorFeed;
pub(crate) use model::DraftingModel;
pub(crate) use probe::Probe;
pub(crate) use small_model::SmallModel;

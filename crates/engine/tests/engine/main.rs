//! The engine on random schedules and on hand-made ones.

mod agent;
mod lookahead;
mod properties;
mod puppet;
mod random_policy;
mod simulation;
mod speculation;
mod standing;
mod store;

//! The engine on random schedules, on hand-made ones, and inside a session.

mod agent;
mod lookahead;
mod properties;
mod puppet;
mod session;
mod simulation;
mod speculation;
mod store;

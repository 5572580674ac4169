//! Connects the engine to the things that act: an [`Actor`], a [`Drafter`] and an [`Environment`].
//!
//! A [`Driver`] owns those three parts. The [`Dispatcher`] carries out the engine's commands on them
//! and never waits, because the parts report back through a [`Mailbox`]. A driver that has a thread
//! to itself calls [`run_session`], which does the waiting. One that serves many conversations at
//! once, as the proxy does, feeds the dispatcher from its own loop.

mod actor;
mod background;
mod children;
mod clock;
mod dispatcher;
mod drafter;
mod driver;
mod environment;
mod failure;
pub mod files;
mod inbox;
mod inspect;
mod interrupt;
mod line_process;
mod lock;
mod rate_limit;
mod session;

pub use actor::{Actor, Next, Poll};
pub use background::Background;
pub use children::wait_for_children;
pub use clock::Clock;
pub use dispatcher::Dispatcher;
pub use drafter::{DraftRequest, Drafter, DrafterReport};
pub use driver::{Driver, Parts};
pub use environment::{Environment, Outcome, Purpose};
pub use failure::Failure;
pub use inbox::{Inbox, Mailbox};
pub use inspect::{Inspect, Item, State};
pub use interrupt::Interrupt;
pub use line_process::{LineProcess, lines_of};
pub use lock::lock;
pub use rate_limit::pause_after_rate_limit;
pub use session::run_session;

//! The core of runahead: a state machine that guesses, looks ahead, verifies and commits.
//!
//! [`Engine`] takes an [`Input`] and the time, and returns [`Command`]s. It does no I/O, so it can be
//! tested on thousands of schedules a second. [`Session`] is the loop that connects it to an
//! [`Actor`], a [`Drafter`], an [`Environment`] and a [`Clock`].
//!
//! Two structures carry the guesses, and each has its own proof of safety:
//!
//! - The `tree` holds guessed futures and the actor's early answers to them. An answer is used only
//!   if the history that it was asked about equals the committed one.
//! - The `pool` holds speculations. One is used only if the `verifier` finds that its inputs hold.

mod clock;
mod draft;
mod event;
mod interrupt;
mod lookahead_rule;
mod machine;
mod message;
mod parts;
mod pool;
mod scheduler;
mod session;
mod settings;
mod tree;
mod verifier;

pub use clock::{Clock, FastClock, RealClock};
pub use draft::{Draft, DraftTurn, Drafter, DrafterReport, Guess, Macros};
pub use event::{Event, Timed};
pub use interrupt::{check_interrupt, interrupt};
pub use lookahead_rule::{LookaheadRule, RuledOut};
pub use machine::Engine;
pub use message::{Command, Finished, Input, Miss, Reply, RequestId, SpeculationId, Ticket};
pub use parts::{Actor, Environment, Failure, Item, Mailbox, Next, Observer, Poll, State};
pub use session::{Inbox, Session};
pub use settings::{Fidelity, Origin, Settings};
pub use verifier::Verified;

//! Ways of guessing an agent's next calls. None of them knows any tool or task by name.

mod oracle;
mod recipe;
mod scripted;

pub use recipe::{Recipe, Trained};
pub use scripted::Script;

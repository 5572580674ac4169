//! What the audit reads of an environment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::Failure;

/// Shows an environment's committed state. Nothing here may feed a decision of the engine.
pub trait Inspect {
    /// Describes the state, as far as it differs from what the first call found. The contents of
    /// changed files are kept in the folder `copies`.
    fn state(&mut self, _copies: &Path) -> Result<State, Failure> {
        Ok(State::default())
    }

    /// Takes on the [`State::before`] of another environment that started alike.
    fn restore(&mut self, _state: &Path) -> Result<(), Failure> {
        Err(Failure::new("this environment cannot go back to an earlier state"))
    }

    /// Copies the workspace, if there is one, to a path that does not exist yet.
    fn export(&mut self, _to: &Path) -> Result<(), Failure> {
        Ok(())
    }
}

/// An environment's state as the audit compares it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct State {
    /// The named parts, such as paths or tables, with `None` for one that was removed. A part that is
    /// as it was at the start may be left out.
    pub items: BTreeMap<String, Option<Item>>,
    /// The state before the last step, if [`Inspect::restore`] can bring it back whole.
    pub before: Option<PathBuf>,
    /// The parts that the last step read, where that is known.
    pub read: Vec<String>,
    /// The last step listed a directory whose entry order the guarantee leaves open.
    pub is_order_open: bool,
    /// Something that a step left running may have been changing it.
    pub is_in_flux: bool,
}

/// One part of a state.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Item {
    pub attributes: String,
    /// The content, or a digest of it.
    pub content: String,
    /// A file that holds the content.
    pub copy: Option<PathBuf>,
    /// Its mtime in nanoseconds since 1970, unless it has none or still has its first one.
    pub modified: Option<i128>,
}

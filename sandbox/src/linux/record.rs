//! Holds all that verification and the commit need to know about a finished speculation.

use std::sync::Arc;

use crate::linux::base::Base;
use crate::linux::clock::Stamp;
use crate::linux::layer::Layer;
use crate::linux::trace::Trace;

/// A speculation that ran to its end with nothing against it.
pub(crate) struct Record {
    pub(crate) base: Arc<Base>,
    pub(crate) command: String,
    pub(crate) started: Stamp,
    /// When the actor began to wait for it, if it did before the end.
    pub(crate) promoted_at: Option<Stamp>,
    pub(crate) trace: Trace,
    pub(crate) layer: Arc<Layer>,
    /// For the validators that hash the whole state.
    pub(crate) state: Option<blake3::Hash>,
}

//! Holds all that verification and the commit need to know about a finished speculation.

use std::sync::Arc;

use crate::linux::base::Base;
use crate::linux::clock::Stamp;
use crate::linux::layer::Layer;
use crate::linux::trace::Trace;

/// A speculation that ran to its end without a miss.
pub(crate) struct Record {
    pub(crate) base: Arc<Base>,
    pub(crate) command: String,
    pub(crate) started: Stamp,
    /// The time at which the actor began to wait for the speculation, if that was before its end.
    pub(crate) promoted_at: Option<Stamp>,
    pub(crate) trace: Trace,
    pub(crate) layer: Arc<Layer>,
    /// The hash of the state at the fork, for the validators that compare whole states.
    pub(crate) state: Option<blake3::Hash>,
}

//! Lists what the supervisor's other threads send to its main loop.

use std::io;
use std::sync::Arc;

use crate::linux::record::Record;
use crate::linux::speculation::Speculation;
use crate::protocol::Request;
use crate::{Miss, Output};

pub(crate) type Outcome = Result<(Output, Record), Miss>;

pub(crate) enum Incoming {
    Request(Request),
    Ran(io::Result<Output>),
    Speculated(Arc<Speculation>, Box<Outcome>),
    /// The client has closed the supervisor's stdin.
    Disconnected,
}

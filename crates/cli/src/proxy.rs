//! `runahead proxy` sends lookahead requests for an agent that talks to its model through it.

use anyhow::Result;
use runahead_proxy::{Notice, Options, serve};

use crate::exit::{Status, interrupt_on_signals};
use crate::text::{say, warn};

pub(crate) fn run(options: &Options) -> Result<Status> {
    serve(options, &interrupt_on_signals()?, &warn, |notice| match notice {
        Notice::Ready(address) => say(format_args!("Listening on http://{address}")),
        Notice::Totals(totals) => say(totals),
    })?;
    Ok(Status::Done)
}

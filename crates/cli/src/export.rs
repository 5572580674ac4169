//! `runahead export` writes pairs for fine-tuning a model to draft.

use anyhow::Result;
use runahead_replay::{Export, Exported};

use crate::exit::{Status, interrupt_on_signals};
use crate::text::{say, warn};

pub(crate) fn run(export: &Export) -> Result<Status> {
    let Exported { pairs, tasks, held_out_tasks, skipped_files } =
        export.run(&warn, &interrupt_on_signals()?)?;
    say(format_args!("Wrote {pairs} pairs from {tasks} tasks to {}", export.out.display()));
    if held_out_tasks > 0 {
        say(format_args!("The runs of {held_out_tasks} other tasks are held out."));
    }
    Ok(Status::flawed_if(skipped_files > 0))
}

//! Runs the cases that are not finished yet, and writes the results.

use runahead_runtime::files::{self, Readers};
use runahead_runtime::{Failure, Interrupt};
use runahead_trajectory::Warn;

use crate::runner::Runner;
use crate::table::Finished;
use crate::{Options, Plan, results, slurm};

/// Runs an experiment, and returns whether no run has failed. A false accept is no failure here,
/// but a figure like any other. `say` takes the lines about progress.
pub fn run(
    options: &Options,
    interrupt: &Interrupt,
    say: Warn<'_>,
    warn: Warn<'_>,
) -> Result<bool, Failure> {
    let Options { file, only, .. } = options;
    let plan = files::read(file, Plan::parse)?;
    let in_case = |name: &str, failure| match failure {
        Failure::Interrupted => failure,
        _ => Failure::new(format!("case {name}: {failure}")),
    };
    // Every case is checked first, so that a mistake in the last one does not show only after
    // hours.
    let runners = plan.cases.iter().map(|case| {
        Runner::new(case, options)
            .map_err(|failure| Failure::at(file)(in_case(&case.name(), failure)))
    });
    let runners = runners.collect::<Result<Vec<_>, _>>()?;
    let (matcher, mut due) = (only.compile_matcher(), Vec::new());
    let is_chosen = |runner: &Runner| matcher.is_match(runner.case.name());
    for runner in &runners {
        due.extend((!runner.is_finished()? && is_chosen(runner)).then_some(runner));
    }
    if !runners.iter().any(is_chosen) {
        return Err(Failure::at(file)(format!("no case matches {only}")));
    } else if let Some(shards) = options.slurm {
        return slurm::submit(options, shards, say).map(|()| true);
    }
    for (number, runner) in (1..).zip(&due) {
        say(format!("Case {number} of {}: {}", due.len(), runner.name));
        let outcome = if options.merge { runner.merge() } else { runner.replay(interrupt) };
        outcome.map_err(|failure| in_case(&runner.name, failure))?;
    }
    if options.shard.is_some() {
        return Ok(true);
    }
    let finished = read_finished(&runners, warn)?;
    for (name, contents) in results::files(&options.name(), &plan, &finished) {
        let path = options.results.join(name);
        files::write(&path, &contents, Readers::Anyone)?;
        say(format!("Wrote {}", path.display()));
    }
    Ok(finished.iter().all(|case| case.replayed.summary.failures == 0))
}

/// Reads the finished cases, and warns of those that are unfinished or have failed runs.
fn read_finished<'a>(runners: &[Runner<'a>], warn: Warn<'_>) -> Result<Vec<Finished<'a>>, Failure> {
    let mut finished = Vec::new();
    for runner in runners {
        let Some(case) = runner.result(warn)? else {
            warn(format!("the results lack {}, which is not finished", runner.name));
            continue;
        };
        if let count @ 1.. = case.replayed.summary.failures {
            let summary = runner.folder.join("summary.json");
            warn(format!("{count} runs failed; to try them again, remove {}", summary.display()));
        }
        finished.push(case);
    }
    Ok(finished)
}

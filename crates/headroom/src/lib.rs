//! Estimates what speculation could save on an agent's logs, without running anything.
//!
//! Every run is counted in a `survey`, whose size does not grow with the logs. The default drafter
//! is also tried on a bounded sample of the runs, for a `forecast`. The `advice` follows from both.

mod advice;
mod assumptions;
mod calls;
mod forecast;
mod survey;
mod timing;

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use runahead_trajectory::Trajectory;
use rustc_hash::FxBuildHasher;
use serde::Serialize;

pub use advice::Advice;
pub use assumptions::Assumptions;
pub use calls::CallKind;
pub use forecast::Forecast;
use forecast::Sample;
pub use survey::Savings;
use survey::Survey;

/// The number of reading threads is limited, because each holds one file in memory.
const MOST_READERS: usize = 4;

/// Holds the findings. docs/headroom.md explains each field.
#[derive(Debug, Serialize)]
pub struct Headroom {
    pub format: u32,
    pub trajectories: u64,
    pub turns: u64,
    pub calls: u64,
    pub turns_assumed: u64,
    pub turns_merged: u64,
    pub calls_untimed: u64,
    pub turns_with_calls: u64,
    pub turns_ruled_out_by_prose: u64,
    pub turns_ruled_out_by_reasoning: u64,
    pub assumptions: Assumptions,
    pub model_seconds: f64,
    pub tool_seconds: f64,
    pub people_seconds: f64,
    pub tool_share: Option<f64>,
    pub tool_share_bounds: [f64; 2],
    pub ceiling: Savings,
    pub estimate: Forecast,
    pub worth_hiding: Vec<CallKind>,
    pub recommendation: Advice,
    /// The drafter was tried on the runs in these logs.
    #[serde(skip)]
    pub sampled_files: Vec<PathBuf>,
}

/// Analyses the runs that `read` finds in the files. It returns `None` if there are none.
pub fn headroom(
    files: &[PathBuf],
    read: impl Fn(&Path) -> Vec<Trajectory> + Sync,
    assumptions: Assumptions,
) -> Option<Headroom> {
    // The sample is the first files in an order that has nothing to do with their folders.
    let mut files = Vec::from_iter(files);
    let hash_of_name = |file: &Path| FxBuildHasher.hash_one(file.file_name());
    files.sort_by_cached_key(|file| FxBuildHasher.hash_one(hash_of_name(file)));
    let (mut survey, mut sample) = (Survey::default(), Sample::default());
    let (mut files, mut sampled_files) = (files.into_iter(), Vec::new());
    while let Some(file) = (!sample.is_full()).then(|| files.next()).flatten() {
        let runs = read(file);
        sampled_files.extend(runs.first().map(|_| file.clone()));
        runs.iter().for_each(|run| survey.add(run, assumptions));
        sample.add(runs);
    }
    let (files, survey) = (Mutex::new(files), Mutex::new(survey));
    let next_file = || files.lock().expect("no holder panics").next();
    let estimate = thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from).min(MOST_READERS) {
            scope.spawn(|| {
                for run in std::iter::from_fn(next_file).flat_map(|file| read(file)) {
                    survey.lock().expect("no holder panics").add(&run, assumptions);
                }
            });
        }
        sample.forecast(assumptions)
    });
    let survey = survey.into_inner().expect("no holder panics");
    (survey.trajectories > 0).then(|| {
        let (ceiling, tool_share) = (survey.ceiling(), survey.tool_share());
        Headroom {
            format: 1,
            trajectories: survey.trajectories,
            turns: survey.turns,
            calls: survey.calls,
            turns_assumed: survey.turns_assumed,
            turns_merged: survey.turns_merged,
            calls_untimed: survey.calls_untimed,
            turns_with_calls: survey.turns_with_calls,
            turns_ruled_out_by_prose: survey.ruled_out.by_prose,
            turns_ruled_out_by_reasoning: survey.ruled_out.by_reasoning,
            assumptions,
            model_seconds: survey.model_seconds,
            tool_seconds: survey.tool_seconds,
            people_seconds: survey.people_seconds,
            tool_share,
            tool_share_bounds: survey.tool_share_bounds(),
            recommendation: advice::advise(&ceiling, &estimate),
            worth_hiding: survey.kinds.most_worth_hiding(&estimate.guessed_kinds),
            ceiling,
            estimate,
            sampled_files,
        }
    })
}

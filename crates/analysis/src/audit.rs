//! Compares each step of the speculative arm, and the state after it, with serial runs.
//!
//! It knows nothing of why the verifier accepted a result: only what came of it.

mod state;

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use runahead_engine::State;
use runahead_trajectory::Observation;
use serde::{Deserialize, Serialize};

use crate::noise::{OutputContext, explain_output, is_inconclusive};
use state::{Differences, History};

/// The exit code of a command that passed its time limit.
pub const TIMED_OUT: i32 = 124;

/// One call of a run.
#[derive(Debug, Clone)]
pub struct Step {
    pub result: Observation,
    pub state: State,
    /// Some speculation had been started by then.
    pub follows_speculation: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    Same,
    Noise,
    FalseAccept,
    Unaudited,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Judgement {
    pub verdict: Verdict,
    pub evidence: String,
    /// It differs in a way that the serial runs so far do not explain. One more run might.
    pub is_unexplained: bool,
}

/// Judges each step against the first serial run. Further serial runs, which may stop early, show
/// what varies by itself. `window` is when the runs took place.
pub fn audit(
    speculative: &[Step],
    serial: &[Vec<Step>],
    window: Range<SystemTime>,
) -> Vec<Judgement> {
    let history = History::new(speculative, &window);
    let references: Vec<_> = serial.iter().map(|run| History::new(run, &window)).collect();
    let mut noisy_parts: Vec<&str> = Vec::new();
    let mut has_gone_wrong = false;
    let judge = |(number, step): (usize, &Step)| {
        let results: Vec<_> =
            serial.iter().filter_map(|run| Some(&run.get(number)?.result)).collect();
        let context =
            OutputContext { window: window.clone(), entry_order_open: step.state.is_order_open };
        let differences = state::compare(&history, &references, number);
        let settles_nothing = doubt(speculative, serial, number, &differences);
        let has_same_state = differences.unexplained.is_none();
        let is_erratic = || {
            let alike = results.iter().filter(|it| it.exit_code == step.result.exit_code);
            let outputs = Vec::from_iter(alike.map(|it| &*it.content));
            has_same_state
                && outputs.len() > 1
                && is_inconclusive(&outputs, &step.result.content, &context)
        };
        let noise = compare_results(&step.result, &results, &context).and_then(|mut noise| {
            differences.unexplained.map_or(Ok(()), Err)?;
            noise.extend(
                differences.first_noise.map(|part| format!("{part} varies between serial runs")),
            );
            Ok(noise)
        });
        let noisy_input =
            noisy_parts.iter().find(|part| step.state.read.iter().any(|read| read == *part));
        let is_unexplained = noise.is_err() && settles_nothing.is_none();
        let (verdict, evidence) = match (noise, noisy_input) {
            (Ok(noise), _) if noise.is_empty() => (Verdict::Same, String::new()),
            (Ok(noise), _) => (Verdict::Noise, noise.join("; ")),
            (Err(difference), _) if !step.follows_speculation => {
                (Verdict::Noise, format!("before any speculation, {difference}"))
            }
            (Err(difference), noisy_input) => {
                let doubt = settles_nothing
                    .or_else(|| is_erratic().then_some("serial runs are erratic there too"))
                    .or(has_gone_wrong.then_some("it follows a false accept"))
                    .map(String::from)
                    .or_else(|| noisy_input.map(|part| format!("{part} differed already")));
                match doubt {
                    Some(doubt) => (Verdict::Unaudited, format!("{doubt}; {difference}")),
                    None => (Verdict::FalseAccept, difference),
                }
            }
        };
        noisy_parts = differences.in_content;
        // A wrong result alone leaves later steps as they would be; a wrong state does not.
        has_gone_wrong |= verdict == Verdict::FalseAccept && differences.is_wrong;
        Judgement { verdict, evidence, is_unexplained }
    };
    speculative.iter().enumerate().map(judge).collect()
}

/// Waits before a further serial run, where `left` counts that one too. The last two each begin in
/// a new second, or quick runs would agree on whatever follows from the clock, such as a commit's name.
pub fn space_out(left: usize) {
    if matches!(left, 1 | 2) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        // `time` and mtimes lag by a tick of the kernel.
        std::thread::sleep(Duration::from_millis((1020 - now.subsec_millis()).into()));
    }
}

/// Why no number of serial runs could settle a difference at this step.
fn doubt(
    speculative: &[Step],
    serial: &[Vec<Step>],
    number: usize,
    differences: &Differences<'_>,
) -> Option<&'static str> {
    let (result, reference) = (&speculative[number].result, serial.first()?);
    let is_in_flux = |number: usize| {
        [speculative, reference]
            .iter()
            .any(|run| run.get(number).is_some_and(|it| it.state.is_in_flux))
    };
    // A process that has ended since the step before leaves open only which step its stamps fell in.
    let is_raced = is_in_flux(number)
        || (number.checked_sub(1).is_some_and(is_in_flux) && !differences.is_beyond_stamps);
    if is_raced && serial.iter().filter_map(|run| run.get(number)).any(|it| it.result == *result) {
        return Some("a background process was at work");
    }
    is_cut_elsewhere(result, &reference.get(number)?.result).then_some("both arms timed out")
}

/// Whether both ran out of time, and at most one had got further than the other.
fn is_cut_elsewhere(one: &Observation, other: &Observation) -> bool {
    let mut bytes = one.content.bytes().zip(other.content.bytes());
    [one.exit_code, other.exit_code] == [Some(TIMED_OUT); 2] && bytes.all(|(a, b)| a == b)
}

/// The reasons for which any difference is noise, or else the difference.
fn compare_results(
    result: &Observation,
    serial: &[&Observation],
    context: &OutputContext,
) -> Result<Vec<String>, String> {
    let Some(&first) = serial.first() else { return Err("the serial run has no such step".into()) };
    if result == first {
        return Ok(Vec::new());
    }
    let alike = serial.iter().filter(|it| it.exit_code == result.exit_code);
    let outputs: Vec<&str> = alike.map(|it| &*it.content).collect();
    if outputs.is_empty() {
        let code = |it: &Observation| it.exit_code.map_or("none".into(), |code| code.to_string());
        return Err(format!(
            "the exit code is {}, but {} in a serial run",
            code(result),
            code(first)
        ));
    }
    match explain_output(&outputs, &result.content, context) {
        Some(reasons) if reasons.is_empty() => {
            Ok(vec!["the exit code varies between serial runs".into()])
        }
        Some(reasons) => Ok(reasons.into_iter().map(String::from).collect()),
        None => Err(first_difference(&result.content, outputs[0])),
    }
}

fn first_difference(output: &str, serial: &str) -> String {
    let number = output
        .split_inclusive('\n')
        .zip(serial.split_inclusive('\n'))
        .take_while(|(a, b)| a == b)
        .count();
    let line = |text: &str| {
        text.split_inclusive('\n').nth(number).unwrap_or("").chars().take(200).collect::<String>()
    };
    format!(
        "line {} of the output is {:?}, but {:?} in a serial run",
        number + 1,
        line(output),
        line(serial)
    )
}

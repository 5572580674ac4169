//! Computes the figures of one run, by comparing its arms with each other and with the recording.

use runahead_audit::TIMED_OUT;
use runahead_engine::{Event, Settings};
use runahead_runlog::{Measures, SerialTurn, overlapped_seconds};
use runahead_trajectory::{Action, Observation, Speaker, Turn};

use crate::arms::Arms;

/// Returns the run's measures, and the serial arm's turns as the log holds them.
pub(crate) fn measure(
    arms: &Arms,
    settings: &Settings,
    tools_ran: bool,
) -> (Measures, Vec<SerialTurn>) {
    let Arms { script, serial, speculative } = arms;
    let recorded: Vec<&Turn> =
        script.iter().filter(|turn| turn.speaker == Speaker::Actor).collect();
    let tokens = |turn: &Turn| {
        let prompt = turn.prompt_tokens.unwrap_or(0);
        prompt.saturating_add(turn.completion_tokens.unwrap_or(0)).min(u32::MAX.into())
    };
    let serial_turns = SerialTurn::all(&serial.turns, settings, tools_ran);
    let timings = Vec::from_iter(serial_turns.iter().map(SerialTurn::timing));
    let mut measures = Measures {
        ceiling_seconds: overlapped_seconds(&timings, settings.actor_slots),
        serial_seconds: serial.seconds,
        speculative_seconds: speculative.seconds,
        turns_estimated: recorded.iter().filter(|turn| turn.seconds_estimated).count() as u64,
        serial_tokens: recorded.iter().map(|turn| tokens(turn)).sum(),
        ..Measures::of_serial_turns(&serial.turns, settings)
    };
    for event in &speculative.events {
        match *event {
            Event::Ask { turn, .. } => {
                measures.speculative_tokens +=
                    recorded.get(turn).or(recorded.last()).map_or(0, |turn| tokens(turn))
            }
            Event::MacroStep { turn, diverged: true, .. } => {
                measures.diverged_seconds += recorded[turn].seconds.unwrap_or(0.0)
            }
            _ => {}
        }
    }
    let arms = actions(&serial.turns).zip(actions(&speculative.turns));
    for (recorded, (serial, speculative)) in actions(script).zip(arms) {
        measures.calls_estimated += u64::from(!tools_ran && recorded.tool_seconds.is_none());
        if is_a_wait(serial) {
            measures.waiting_seconds += serial.tool_seconds.unwrap_or(0.0);
            measures.waiting_seconds_left += speculative.tool_seconds.unwrap_or(0.0);
        }
        if let (Some(recorded), Some(result)) = (&recorded.result, &speculative.result) {
            measures.results_recorded += 1;
            measures.results_matching += u64::from(matches_recording(result, recorded));
        }
    }
    (measures, serial_turns)
}

fn actions(turns: &[Turn]) -> impl Iterator<Item = &Action> {
    turns.iter().filter(|turn| turn.speaker == Speaker::Actor).flat_map(|turn| &turn.actions)
}

/// Returns whether a command sleeps or timed out. Hiding such a command flatters a figure, and
/// failing to hide one says nothing about the drafter.
fn is_a_wait(action: &Action) -> bool {
    let command = action.call.arguments()["command"].as_str().filter(|text| text.contains("sleep"));
    let mut commands =
        command.and_then(runahead_bash::parse).into_iter().flat_map(|line| line.commands);
    commands.any(|command| command.words.first().is_some_and(|program| program == "sleep"))
        || action.result.as_ref().is_some_and(|result| result.exit_code == Some(TIMED_OUT))
}

/// A log may have cut the middle out of a long output, or have no exit code.
fn matches_recording(result: &Observation, recorded: &Observation) -> bool {
    let (head, rest) = recorded.content.split_once("\n[... ").unwrap_or_default();
    let ends_match = rest.split_once(" characters elided ...]\n").is_some_and(|(_, tail)| {
        result.content.starts_with(head) && result.content.ends_with(tail)
    });
    (result.content == recorded.content || ends_match)
        && recorded.exit_code.is_none_or(|code| result.exit_code == Some(code))
}

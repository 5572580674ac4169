//! Whether a command's output differs between the arms by noise alone. See docs/noise.md.

mod clock;
mod duration;
mod variation;

use std::ops::Range;
use std::time::SystemTime;

const EQUALS_A_SERIAL_RUN: &str = "equal to a serial run";
const VARYING_TOKENS: &str = "varies between serial runs";
const VARYING_ORDER: &str = "line order varies between serial runs";
const ENTRY_ORDER: &str = "directory entry order";
const DURATION: &str = "printed duration";
const CLOCK: &str = "clock reading";

/// Stands in for a reading. Unicode sets this character aside for a program's internal use.
const BLANK: char = '\u{fdd0}';

#[derive(Debug, Clone)]
pub struct OutputContext {
    /// When the replay ran: both arms, and any further serial runs.
    pub window: Range<SystemTime>,
    /// The speculation listed a directory that it had changed.
    pub entry_order_open: bool,
}

/// The reasons why `speculative` differs from the first of the `serial` outputs, if all are noise.
///
/// The list is empty if the two are equal.
pub fn explain_output(
    serial: &[&str],
    speculative: &str,
    context: &OutputContext,
) -> Option<Vec<&'static str>> {
    if *serial.first()? == speculative {
        return Some(Vec::new());
    }
    if serial.contains(&speculative) {
        return Some(vec![EQUALS_A_SERIAL_RUN]);
    }
    let serial: Vec<_> = serial.iter().map(|text| Blanked::new(text, context)).collect();
    let speculative = Blanked::new(speculative, context);

    let mut reasons = Vec::new();
    if speculative.text != serial[0].text {
        let runs: Vec<_> = serial.iter().map(Blanked::lines).collect();
        reasons.push(explain_lines(&runs, &speculative.lines(), context)?);
    }
    if speculative.durations != serial[0].durations {
        reasons.push(DURATION);
    }
    if speculative.clock_readings != serial[0].clock_readings {
        reasons.push(CLOCK);
    }
    Some(reasons)
}

/// Whether the serial runs vary so much, just where `speculative` differs, that nothing can be said.
pub(crate) fn is_inconclusive(serial: &[&str], speculative: &str, context: &OutputContext) -> bool {
    let serial: Vec<_> = serial.iter().map(|text| Blanked::new(text, context)).collect();
    let runs: Vec<_> = serial.iter().map(Blanked::lines).collect();
    let speculative = Blanked::new(speculative, context);
    variation::is_torn(&runs, &speculative.lines())
        || variation::differs_only_where_erratic(&runs, &speculative.lines())
}

fn explain_lines(
    serial: &[Vec<&str>],
    speculative: &[&str],
    context: &OutputContext,
) -> Option<&'static str> {
    if variation::only_order_varies(serial, speculative) {
        Some(VARYING_ORDER)
    } else if variation::only_tokens_vary(serial, speculative) {
        Some(VARYING_TOKENS)
    } else {
        let is_reordered = |run: &Vec<&str>| variation::is_permutation(run, speculative);
        (context.entry_order_open && serial.iter().any(is_reordered)).then_some(ENTRY_ORDER)
    }
}

/// An output with the readings that a rule excuses taken out.
struct Blanked<'a> {
    text: String,
    durations: Vec<&'a str>,
    clock_readings: Vec<&'a str>,
}

impl<'a> Blanked<'a> {
    fn new(output: &'a str, context: &OutputContext) -> Self {
        let durations = duration::find(output);
        let clock_readings = clock::find(output, &context.window);
        let mut spans = [&durations[..], &clock_readings[..]].concat();
        spans.sort_by_key(|span| span.start);

        let mut text = String::with_capacity(output.len());
        let mut copied = 0;
        for span in spans {
            if span.start >= copied {
                text.push_str(&output[copied..span.start]);
                text.push(BLANK);
            }
            copied = copied.max(span.end);
        }
        text.push_str(&output[copied..]);

        let texts = |spans: Vec<Range<usize>>| spans.into_iter().map(|s| &output[s]).collect();
        Self { text, durations: texts(durations), clock_readings: texts(clock_readings) }
    }

    fn lines(&self) -> Vec<&str> {
        self.text.split('\n').collect()
    }
}

//! How reruns tell a step's own fault from a difference that it inherited.

use runahead_audit::{Excuse, Step, TIMED_OUT, Verdict};

use crate::script::{Script, assert_caught, assert_excused, judge, leaving, printing};

/// A first step draws a seed, and a second one prints `output`.
fn seeded(seed: &str, output: &str) -> Vec<Step> {
    let first = leaving(&[("/w/seed", seed)]);
    let mut second = first.clone();
    second.result.content = output.into();
    vec![first, second]
}

#[test]
fn an_earlier_difference_does_not_excuse_a_stale_step() {
    let steps = vec![seeded("1", "new").remove(1)];
    let runs = vec![seeded("2", "new"), seeded("1", "new")];
    let mut speculative = seeded("1", "old");
    speculative[0].state.before = None;
    let judgements = Script { steps, forks: Vec::new(), runs }.judge(&speculative);
    assert_excused(&judgements[0], &[Excuse::EqualToASerialRun]);
    assert_caught(&judgements[1]);
}

#[test]
fn a_step_that_passes_on_a_wrong_state_is_not_counted_again() {
    let steps = vec![seeded("wrong", "wrong").remove(1)];
    let mut speculative = seeded("wrong", "wrong");
    speculative[0].state.before = None;
    let runs = vec![seeded("right", "right")];
    let judgements = Script { steps, forks: Vec::new(), runs }.judge(&speculative);
    let verdicts = Vec::from_iter(judgements.iter().map(|judgement| judgement.verdict));
    assert_eq!(verdicts, [Verdict::FalseAccept, Verdict::Unaudited]);
}

#[test]
fn a_difference_that_the_reruns_share_must_occur_in_some_serial_run() {
    let (steps, runs) = (vec![printing("odd")], vec![vec![printing("usual")]]);
    assert_caught(&Script { steps, forks: Vec::new(), runs }.judge(&[printing("odd")])[0]);
}

#[test]
fn a_call_that_ran_natively_is_no_false_accept_by_its_own_doing() {
    let native = Step { is_served: false, ..printing("odd") };
    assert_eq!(judge(vec![printing("usual")], native).verdict, Verdict::Unaudited);
}

#[test]
fn a_difference_before_any_speculation_is_counted_as_an_excuse() {
    let first = Step { is_served: false, follows_speculation: false, ..printing("odd") };
    assert_excused(&judge(vec![printing("usual")], first), &[Excuse::BeforeSpeculation]);
}

#[test]
fn neither_a_time_out_nor_a_background_process_excuses_a_served_step() {
    let [mut serial, mut stale] = ["new", "old"].map(|content| leaving(&[("/w/copy", content)]));
    serial.state.is_in_flux = true;
    assert_caught(&judge(vec![serial.clone()], stale.clone()));
    (serial.result.exit_code, stale.result.exit_code) = (Some(TIMED_OUT), Some(TIMED_OUT));
    assert_caught(&judge(vec![serial], stale));
}

#[test]
fn an_exit_code_is_noise_only_if_a_serial_run_gave_it() {
    let exiting = |code| {
        let mut step = printing("");
        step.result.exit_code = Some(code);
        step
    };
    let flaky = || vec![exiting(0), exiting(1)];
    assert_excused(&judge(flaky(), exiting(1)), &[Excuse::EqualToASerialRun]);
    assert_caught(&judge(flaky(), exiting(2)));
}

#[test]
fn a_rare_outcome_gets_enough_reruns_to_show() {
    let mut serial = vec![printing("usual"); 9];
    serial[8] = printing("rare");
    assert_excused(&judge(serial, printing("rare")), &[Excuse::EqualToASerialRun]);
}

#[test]
fn what_only_forks_give_is_a_race_if_some_do_and_a_fault_if_all_do() {
    let verdict = |forks: &[&str]| {
        let (steps, runs) = (vec![printing("usual")], vec![vec![printing("usual")]]);
        let forks = forks.iter().map(|output| printing(output)).collect();
        Script { steps, forks, runs }.judge(&[printing("odd")])[0].verdict
    };
    assert_eq!(verdict(&["usual", "usual", "odd"]), Verdict::Unaudited);
    assert_eq!([verdict(&["odd"]), verdict(&["usual"])], [Verdict::FalseAccept; 2]);
}

#[test]
fn a_stored_clock_reading_must_be_the_one_that_a_rerun_finds() {
    // The rerun prints a reading from before it began, so it did not take that reading itself.
    let mut rerun = printing("built at 1740823240");
    rerun.span.start = rerun.span.end;
    let runs = vec![vec![printing("built at 1740823250")]];
    let script = Script { steps: vec![rerun], forks: Vec::new(), runs };
    assert_caught(&script.judge(&[printing("built at 1740823235")])[0]);
}

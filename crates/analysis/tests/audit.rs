//! Verdicts that depend on several serial runs.

use std::time::SystemTime;

use runahead_analysis::{Step, Verdict, audit};
use runahead_engine::{Item, State};
use runahead_trajectory::Observation;

fn verdict(speculative: &str, serial: &[&str]) -> Verdict {
    verdict_with(0, speculative, serial)
}

fn verdict_with(exit_code: i32, speculative: &str, serial: &[&str]) -> Verdict {
    let run = |output: &str| {
        let result = Observation { content: output.into(), exit_code: Some(exit_code) };
        vec![Step { result, state: Default::default(), follows_speculation: true }]
    };
    let serial = Vec::from_iter(serial.iter().map(|it| run(it)));
    audit(&run(speculative), &serial, SystemTime::now()..SystemTime::now())[0].verdict
}

#[test]
fn torn_output_is_unaudited_only_where_serial_runs_tear_it_too() {
    let (whole, torn) = ("a first line\nwarn!\n", "a fiwarn!\nrst line\n");
    let otherwise = "a first liwarn!\nne\n";
    assert_eq!(verdict(otherwise, &[whole, torn]), Verdict::Unaudited);
    assert_eq!(verdict(otherwise, &[whole, whole]), Verdict::FalseAccept);
    let serial = [whole, torn].map(|it| format!("{it}3 passed\n"));
    let stale = format!("{otherwise}2 passed\n");
    assert_eq!(verdict(&stale, &[&serial[0], &serial[1]]), Verdict::FalseAccept);
}

#[test]
fn verdicts_that_change_places_are_not_taken_for_tearing() {
    let serial = ["a ok\nb FAIL\n", "b FAIL\na ok\n"];
    assert_eq!(verdict("a FAIL\nb ok\n", &serial), Verdict::FalseAccept);
}

#[test]
fn progress_marks_may_move_but_not_change() {
    let serial = ["..s..F..\n8 run\n", ".s...F..\n8 run\n"];
    assert_eq!(verdict("...F...s\n8 run\n", &serial), Verdict::Noise);
    assert_eq!(verdict("..s.....\n8 run\n", &serial), Verdict::FalseAccept);
    assert_eq!(verdict("...F...s\n8 run\n", &[serial[0]; 2]), Verdict::FalseAccept);
}

#[test]
fn an_erratic_stretch_is_unaudited_and_hides_nothing_around_or_within_it() {
    let output =
        |key: &str, middle: &str, count: &str| format!("key {key}\n{middle}\nkey {key}\n{count}\n");
    let serial = [output("a-b", "ok", "3 passed in 1"), output("c", "ok", "3 passed in 2")];
    let judge = |middle, count| verdict(&output("d-e-f", middle, count), &[&serial[0], &serial[1]]);
    assert_eq!(judge("ok", "3 passed in 7"), Verdict::Unaudited);
    assert_eq!(judge("ok", "2 passed in 7"), Verdict::FalseAccept);
    assert_eq!(judge("FAIL", "3 passed in 7"), Verdict::FalseAccept);
}

#[test]
fn a_time_out_may_cut_the_same_output_elsewhere() {
    assert_eq!(verdict_with(124, "a ok\nb", &["a ok\nb ok\n"]), Verdict::Unaudited);
    assert_eq!(verdict_with(124, "a FAIL\nb", &["a ok\nb ok\n"]), Verdict::FalseAccept);
    assert_eq!(verdict_with(0, "a ok\nb", &["a ok\nb ok\n"]), Verdict::FalseAccept);
}

/// As git does: a first step stores one object, and a second one whose name is random.
fn two_objects(second: &str) -> Vec<Step> {
    let step = |paths: &[(&str, i128)]| {
        let item = |&(path, stamp): &(&str, i128)| {
            (path.into(), Some(Item { modified: Some(stamp), ..Item::default() }))
        };
        let state = State { items: paths.iter().map(item).collect(), ..State::default() };
        Step { result: Observation::default(), state, follows_speculation: true }
    };
    let first = [("/o/aa", 1), ("/o/aa/11", 1)];
    vec![step(&first), step(&[first[0], first[1], (&second[..5], 2), (second, 2)])]
}

#[test]
fn two_time_outs_may_leave_different_states_behind_the_same_output() {
    let verdict = |exit_code| {
        let run = |object| {
            let mut run = two_objects(object);
            run[1].result.exit_code = Some(exit_code);
            run
        };
        audit(&run("/o/aa/22"), &[run("/o/bb/33")], SystemTime::UNIX_EPOCH..SystemTime::now())[1]
            .verdict
    };
    assert_eq!([verdict(124), verdict(1)], [Verdict::Unaudited, Verdict::FalseAccept]);
}

#[test]
fn a_random_name_may_fall_in_a_directory_that_an_earlier_step_made() {
    let verdict = |serial: [&str; 2]| {
        let window = SystemTime::UNIX_EPOCH..SystemTime::now();
        audit(&two_objects("/o/aa/22"), &serial.map(two_objects), window)[1].verdict
    };
    assert_eq!(verdict(["/o/bb/33", "/o/cc/44"]), Verdict::Noise);
    assert_eq!(verdict(["/o/bb/33", "/o/bb/33"]), Verdict::FalseAccept);
}

#[test]
fn a_state_that_a_background_process_was_changing_is_unaudited() {
    let verdict = |is_in_flux, output: &str| {
        let mut run = two_objects("/o/aa/22");
        (run[1].state.is_in_flux, run[1].result.content) = (is_in_flux, output.into());
        let window = SystemTime::UNIX_EPOCH..SystemTime::now();
        audit(&run, &[two_objects("/o/bb/33")], window)[1].verdict
    };
    assert_eq!(verdict(true, ""), Verdict::Unaudited);
    assert_eq!([verdict(false, ""), verdict(true, "wrong")], [Verdict::FalseAccept; 2]);
}

#[test]
fn a_process_that_has_ended_excuses_stamps_and_nothing_else() {
    let verdict = |change: fn(&mut Item)| {
        let mut run = two_objects("/o/bb/33");
        run[0].state.is_in_flux = true;
        change(run[1].state.items.get_mut("/o/aa/11").unwrap().as_mut().unwrap());
        let window = SystemTime::UNIX_EPOCH..SystemTime::now();
        audit(&run, &[two_objects("/o/bb/33")], window)[1].verdict
    };
    assert_eq!(verdict(|item| item.modified = Some(2)), Verdict::Unaudited);
    assert_eq!(verdict(|item| item.content = "wrong".into()), Verdict::FalseAccept);
}

#[test]
fn a_random_key_is_one_token_wherever_its_dashes_fall() {
    let serial = ["key:ab5Hnu7C8Tirw5XIMZMUuLGV7xI ok\n", "key:Qm3xLp0aZk9RtYw2BvCe8NdHs1J ok\n"];
    assert_eq!(verdict("key:-IyCkMy46UXHmpXMC-M48PQOr7A ok\n", &serial), Verdict::Noise);
    assert_eq!(verdict("key:-IyCkMy46UXHmpXMC-M48PQOr7A no\n", &serial), Verdict::FalseAccept);
    let named = ["build-4f2a-of-the-parser-passed\n", "build-77c1-of-the-parser-passed\n"];
    assert_eq!(verdict("build-09be-of-the-parser-FAILED\n", &named), Verdict::FalseAccept);
}

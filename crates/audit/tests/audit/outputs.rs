//! Differences in what a step printed.

use jiff::{SignedDuration, Timestamp};
use runahead_audit::Excuse::{self, *};
use runahead_audit::{Judgement, Verdict};

use crate::script::{Script, assert_caught, assert_excused, judge, printing};

fn judge_output(serial: &[&str], speculative: &str) -> Judgement {
    judge(serial.iter().map(|output| printing(output)).collect(), printing(speculative))
}

#[track_caller]
fn assert_noise(serial: &[&str], speculative: &str, excuses: &[Excuse]) {
    assert_excused(&judge_output(serial, speculative), excuses);
}

#[track_caller]
fn assert_real(serial: &[&str], speculative: &str) {
    assert_caught(&judge_output(serial, speculative));
}

#[test]
fn equal_outputs_need_no_excuse_and_no_rerun() {
    let judgement = judge_output(&["a", "b"], "a");
    assert_eq!((judgement.verdict, judgement.reruns), (Verdict::Same, 0));
    assert_noise(&["a", "b\nc"], "b\nc", &[EqualToASerialRun]);
    assert_real(&["a\n"], "a");
}

#[test]
fn a_runners_own_duration_is_noise() {
    for (serial, speculative) in [
        ("Ran 3 tests in 0.004s\n\nOK\n", "Ran 3 tests in 0.012s\n\nOK\n"),
        ("==== 3 passed, 1 warning in 9.91s ====", "== 3 passed, 1 warning in 61.02s (0:01:01) =="),
        ("1 failed in 0.1s\r\n", "1 failed in 0.2s\r\n"),
        ("0.31s call     a.py::test_a", "0.29s call     a.py::test_a"),
        (
            "== tests finished: 4 passed, 1 failed, in 9.50 seconds ==",
            "= tests finished: 4 passed, 1 failed, in 10.25 seconds ==",
        ),
        (
            "test result: ok. 2 passed; 0 failed; finished in 0.01s",
            "test result: ok. 2 passed; 0 failed; finished in 0.20s",
        ),
        ("    Finished `dev` target(s) in 59.10s", "    Finished `dev` target(s) in 1m 02s"),
        ("real\t0m0.1s\nuser\t0m0.2s\nsys\t0m0.3s", "real\t0m1.1s\nuser\t0m0.4s\nsys\t0m0.0s"),
    ] {
        assert_noise(&[serial], speculative, &[PrintedDuration]);
    }
}

#[test]
fn other_durations_are_content() {
    assert_real(&["timeout = 5s"], "timeout = 6s");
    assert_real(&["retry in 0.5s"], "retry in 0.7s");
    assert_real(&["user 1.50"], "user 2.50");
    assert_real(&["# Ran 3 tests in 0.004s"], "# Ran 3 tests in 0.005s");
}

#[test]
fn counts_and_verdicts_are_never_excused_by_a_duration() {
    assert_real(&["3 passed in 0.11s", "3 passed in 0.12s"], "2 passed in 0.13s");
    assert_real(&["3 passed in 0.11s", "3 passed in 0.12s"], "3 failed in 0.13s");
    assert_real(&["3 passed (11 ms)", "3 passed (12 ms)"], "2 passed (13 ms)");
    assert_real(&["OK 0.11s", "OK 0.12s"], "FAILED 0.13s");
    assert_real(
        &["Ran 3 tests in 0.1s\nOK", "Ran 3 tests in 0.2s\nOK"],
        "Ran 3 tests in 0.3s\nFAILED",
    );
    assert_real(&["Ran 3 tests in 0.1s"], "Ran 2 tests in 0.2s");
    assert_real(&["exit 0 after 0.1s", "exit 0 after 0.2s"], "exit 1 after 0.3s");
}

#[test]
fn a_clock_reading_is_noise_only_within_the_window() {
    for [serial, within, outside] in [
        [
            "Sat Mar  1 10:00:31 UTC 2025",
            "Sat Mar  1 10:04:02 UTC 2025",
            "Sun Mar  1 10:04:02 UTC 2020",
        ],
        ["2025-03-01T10:00:31Z", "2025-03-01T10:05:30Z", "2025-03-01T10:00:28Z"],
        [
            "+++ a\t2025-03-01 04:30:31.12 -0530",
            "+++ a\t2025-03-01 04:31:07.99 -0530",
            "+++ a\t2025-03-01 04:31:07.99 +0530",
        ],
        [
            "Sat, 01 Mar 2025 10:00:31 GMT",
            "Sat, 01 Mar 2025 10:01:00 GMT",
            "Fri, 28 Feb 2025 10:01:00 GMT",
        ],
        [
            "-rw-r--r-- 1 ada ada 12 Mar  1 10:00 a",
            "-rw-r--r-- 1 ada ada 12 Mar  1 10:03 a",
            "-rw-r--r-- 1 ada ada 12 Mar  1  2020 a",
        ],
        ["1740823231", "1740823299", "1583056831"],
        ["1740823231000", "1740823299123", "1583056831000"],
    ] {
        assert_noise(&[serial], within, &[ClockReading]);
        assert_real(&[serial, within], outside);
        assert_real(&[outside], within);
    }
    assert_real(&["-rw-r--r-- 1 a a 12 Mar  1 10:00 a"], "-rw-r--r-- 1 a a 13 Mar  1 10:03 a");
}

#[test]
fn a_reading_may_be_in_a_zone_of_the_programs_own_if_serial_runs_use_that_zone() {
    // The window is long, so only a reading ahead of every local time shows its zone.
    let request = |hours: i64, seconds_ago: i64| {
        let time = Timestamp::now() + SignedDuration::from_secs(hours * 3600 - seconds_ago);
        format!("[{}] GET /", time.strftime("%d/%b/%Y %T"))
    };
    assert_noise(&[&request(14, 20)], &request(14, 10), &[ClockReading]);
    assert_real(&[&request(14, 20)], &request(13, 10));
}

#[test]
fn a_stale_date_is_real_beside_a_varying_duration() {
    let serial = ["2025-03-01 10:00:31 took 0.11s", "2025-03-01 10:01:40 took 0.12s"];
    assert_noise(&serial, "2025-03-01 10:02:00 took 1.03s", &[ClockReading, VaryingTokens]);
    assert_real(&serial, "2020-03-01 10:02:00 took 1.03s");
}

#[test]
fn tokens_that_vary_by_themselves_are_noise() {
    let serial = ["é at 0x7f01 in /tmp/tmpa_b\nok", "é at 0x7f99 in /tmp/tmpxyz\nok"];
    assert_noise(&serial, "é at 0x7e42 in /tmp/tmpq1r\nok", &[VaryingTokens]);
    assert_real(&serial, "é at 0x7e42 in /var/tmpq1r\nok");
    assert_real(&serial, "é at 0x7e42 in /tmp/tmpq1r\nok\nwarning");
    assert_real(&serial[..1], "é at 0x7e42 in /tmp/tmpa_b\nok");
    assert_noise(&["n  9250 a b", "n  8011 a b"], "n 14031 a b", &[VaryingTokens]);
    assert_real(&["n  9250 a b", "n  8011 a b"], "n 14031 a  b");
    assert_noise(&["{'a', 'b', 'c'}", "{'c', 'b', 'a'}"], "{'b', 'a', 'c'}", &[VaryingTokens]);
    assert_real(&["{'a', 'b', 'c'}", "{'c', 'b', 'a'}"], "{'d', 'b', 'c'}");
}

#[test]
fn lines_may_move_only_where_serial_runs_move_them() {
    let serial = ["start\na\nb\nc\nend", "start\nc\nb\na\nend"];
    assert_noise(&serial, "start\nb\na\nc\nend", &[LineOrder]);
    assert_real(&serial, "end\na\nb\nc\nstart");
    assert_real(&serial, "start\na\nb\na\nend");
}

#[test]
fn a_varying_order_does_not_hide_a_changed_verdict() {
    assert_real(&["a ok\nb FAILED", "b FAILED\na ok"], "a FAILED\nb ok");
    assert_real(&["a ok 1ms\nb FAILED 2ms", "b FAILED 3ms\na ok 4ms"], "a FAILED 5ms\nb ok 6ms");
}

#[test]
fn progress_marks_may_move_but_not_change() {
    let serial = ["..s..F..\n8 run\n", ".s...F..\n8 run\n"];
    assert_noise(&serial, "...F...s\n8 run\n", &[VaryingTokens]);
    assert_real(&serial, "..s.....\n8 run\n");
    assert_real(&serial[..1], "...F...s\n8 run\n");
}

#[test]
fn a_runner_that_crashes_may_get_further_but_not_gain_a_failure() {
    let serial = ["..s...Error: no pickle\n", "..s.......Error: no pickle\n"];
    assert_noise(&serial, "..s.....Error: no pickle\n", &[VaryingTokens]);
    assert_real(&serial, "..s..F..Error: no pickle\n");
}

#[test]
fn lines_that_come_and_go_excuse_no_other_line() {
    let serial = ["start\nwaiting\ndone\n", "start\nwaiting\nwaiting\nwaiting\ndone\n"];
    assert_noise(&serial, "start\nwaiting\nwaiting\ndone\n", &[VaryingLines]);
    assert_real(&serial, "start\nwaiting\nout of memory\ndone\n");
    assert_real(&serial, "start\nwaiting\n");
}

#[test]
fn only_the_random_part_of_a_word_may_change() {
    let serial = ["lib_r1_Xk3g\n", "lib_r1_w9aQ\n"];
    assert_noise(&serial, "lib_r1_77cZ\n", &[VaryingTokens]);
    assert_real(&serial, "lib_r2_77cZ\n");
}

#[test]
fn a_random_key_is_one_token_wherever_its_dashes_fall() {
    let serial = ["key:ab5Hnu7C8Tirw5XIMZMUuLGV7xI ok\n", "key:Qm3xLp0aZk9RtYw2BvCe8NdHs1J ok\n"];
    assert_noise(&serial, "key:-IyCkMy46UXHmpXMC-M48PQOr7A ok\n", &[VaryingTokens]);
    assert_real(&serial, "key:-IyCkMy46UXHmpXMC-M48PQOr7A no\n");
    let named = ["build-4f2a-of-the-parser-passed\n", "build-77c1-of-the-parser-passed\n"];
    assert_real(&named, "build-09be-of-the-parser-FAILED\n");
}

#[test]
fn another_order_is_noise_only_if_a_fresh_fork_gives_it_too() {
    let judge = |speculative: &str, forked: &str| {
        let (serial, mut found) = (printing("a\nb c\n"), printing(speculative));
        found.state.is_order_open = true;
        let (steps, runs) = (vec![serial.clone()], vec![vec![serial]]);
        Script { steps, forks: vec![printing(forked)], runs }.judge(&[found]).remove(0)
    };
    assert_excused(&judge("b c\na\n", "b c\na\n"), &[EntryOrder]);
    assert_excused(&judge("a\nc b\n", "a\nc b\n"), &[EntryOrder]);
    assert_caught(&judge("b c\na\n", "a\nb c\n"));
    assert_caught(&judge("b\nc\n", "b\nc\n"));
}

#[test]
fn torn_lines_are_unaudited_only_where_serial_runs_tear_them_anew_each_time() {
    let torn = |at: usize| format!("{}warn!\n{}\n", &"a first line"[..at], &"a first line"[at..]);
    let serial = [2, 3, 4, 5, 6, 7].map(torn);
    let serial = serial.each_ref().map(String::as_str);
    assert_eq!(judge_output(&serial, &torn(10)).verdict, Verdict::Unaudited);
    assert_real(&["a first line\nwarn!\n"], &torn(10));
}

#[test]
fn a_serial_runs_stray_number_does_not_hide_a_line_of_new_words() {
    let [usual, longer] = ["sizes\n7\nend\n", "sizes\n7\n9\nend\n"];
    let serial = [usual, longer, usual, usual, usual, usual];
    assert_real(&serial, "sizes\n7\nlid missing\nend\n");
}

#[test]
fn an_erratic_output_does_not_hide_a_line_that_every_serial_run_prints() {
    let torn = |at: usize, count: &str| {
        format!("{}warn!\n{}\n{count} passed\n", &"a first line"[..at], &"a first line"[at..])
    };
    let serial = [2, 3, 4, 5, 6, 7].map(|at| torn(at, "3"));
    assert_real(&serial.each_ref().map(String::as_str), &torn(10, "2"));
}

//! What counts as noise, and above all what does not.

use std::time::{Duration, Instant, UNIX_EPOCH};

use runahead_analysis::{OutputContext, explain_output};

const VARIES: &str = "varies between serial runs";

/// Five minutes from 2025-03-01 10:00:30 UTC.
fn context() -> OutputContext {
    let start = UNIX_EPOCH + Duration::from_secs(1_740_823_230);
    OutputContext { window: start..start + Duration::from_secs(300), entry_order_open: false }
}

#[track_caller]
fn assert_noise(serial: &[&str], speculative: &str, reasons: &[&str]) {
    let found = explain_output(serial, speculative, &context());
    assert_eq!(found.as_deref(), Some(reasons), "{speculative}");
}

#[track_caller]
fn assert_real(serial: &[&str], speculative: &str) {
    assert_eq!(explain_output(serial, speculative, &context()), None, "{speculative}");
}

#[test]
fn equal_outputs_need_no_rule() {
    assert_noise(&["a", "b"], "a", &[]);
    assert_noise(&["a", "b\nc"], "b\nc", &["equal to a serial run"]);
    assert_real(&[], "a");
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
        assert_noise(&[serial], speculative, &["printed duration"]);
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
        ["2025-03-01T10:00:31Z", "2025-03-01T10:05:30Z", "2025-03-01T10:05:31Z"],
        [
            "+++ a\t2025-03-01 04:30:31.12 -0530",
            "+++ a\t2025-03-01 04:31:07.99 -0530",
            "+++ a\t2025-03-01 10:01:07.99 -0530",
        ],
        [
            "Sat, 01 Mar 2025 10:00:31 GMT",
            "Sat, 01 Mar 2025 10:01:00 GMT",
            "Sun, 02 Mar 2025 10:01:00 GMT",
        ],
        [
            "-rw-r--r-- 1 ada ada 12 Mar  1 10:00 a",
            "-rw-r--r-- 1 ada ada 12 Mar  1 10:03 a",
            "-rw-r--r-- 1 ada ada 12 Mar  1  2020 a",
        ],
        ["1740823231", "1740823299", "1583056831"],
        ["1740823231000", "1740823299123", "1583056831000"],
    ] {
        assert_noise(&[serial], within, &["clock reading"]);
        assert_real(&[serial, within], outside);
        assert_real(&[outside], within);
    }
    assert_real(&["-rw-r--r-- 1 a a 12 Mar  1 10:00 a"], "-rw-r--r-- 1 a a 13 Mar  1 10:03 a");
}

#[test]
fn a_stale_date_is_real_beside_a_varying_duration() {
    let serial = ["2025-03-01 10:00:31 took 0.11s", "2025-03-01 10:01:40 took 0.12s"];
    assert_noise(&serial, "2025-03-01 10:02:00 took 1.03s", &[VARIES, "clock reading"]);
    assert_real(&serial, "2020-03-01 10:02:00 took 1.03s");
}

#[test]
fn tokens_that_vary_by_themselves_are_noise() {
    let serial = ["é at 0x7f01 in /tmp/tmpa_b\nok", "é at 0x7f99 in /tmp/tmpxyz\nok"];
    assert_noise(&serial, "é at 0x7e42 in /tmp/tmpq1\nok", &[VARIES]);
    assert_real(&serial, "é at 0x7e42 in /var/tmpq1\nok");
    assert_real(&serial, "é at 0x7e42 in /tmp/tmpq1\nok\nwarning");
    assert_real(&serial[..1], "é at 0x7e42 in /tmp/tmpa_b\nok");
    assert_noise(&["n  9250 a b", "n  8011 a b"], "n 14031 a b", &[VARIES]);
    assert_real(&["n  9250 a b", "n  8011 a b"], "n 14031 a  b");
    assert_noise(&["{'a', 'b', 'c'}", "{'c', 'b', 'a'}"], "{'b', 'a', 'c'}", &[VARIES]);
    assert_real(&["{'a', 'b', 'c'}", "{'c', 'b', 'a'}"], "{'d', 'b', 'c'}");
}

#[test]
fn lines_may_move_only_where_serial_runs_move_them() {
    let serial = ["start\na\nb\nc\nend", "start\nc\nb\na\nend"];
    assert_noise(&serial, "start\nb\na\nc\nend", &["line order varies between serial runs"]);
    assert_real(&serial, "end\na\nb\nc\nstart");
    assert_real(&serial, "start\na\nb\na\nend");
}

#[test]
fn a_varying_order_does_not_hide_a_changed_verdict() {
    assert_real(&["a ok\nb FAILED", "b FAILED\na ok"], "a FAILED\nb ok");
    assert_real(&["a ok 1ms\nb FAILED 2ms", "b FAILED 3ms\na ok 4ms"], "a FAILED 5ms\nb ok 6ms");
}

#[test]
fn entry_order_is_noise_only_where_it_is_open() {
    let open = OutputContext { entry_order_open: true, ..context() };
    assert_real(&["a\nb\n"], "b\na\n");
    assert_eq!(explain_output(&["a\nb\n"], "b\na\n", &open), Some(vec!["directory entry order"]));
    assert_eq!(explain_output(&["a\nb\nb\n"], "b\na\na\n", &open), None);
}

#[test]
fn megabytes_take_linear_time() {
    for separator in ["\n", " "] {
        let output = |run| -> String {
            (0..40_000).map(|n| format!("worker {run}{n} finished its item{separator}")).collect()
        };
        let started = Instant::now();
        assert_noise(&[&output(1), &output(2)], &output(3), &[VARIES]);
        assert!(started.elapsed() < Duration::from_secs(30));
    }
}

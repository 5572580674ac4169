//! Intervals and bounds against known values.

use runahead_runlog::{speedup_interval, upper_bound_95};

#[test]
fn upper_bounds_are_exact() {
    // With no event, the bound solves (1 - p)^n = 0.05; with all but one, p^n = 0.95.
    let none_of = |trials: f64| 1.0 - 0.05_f64.powf(1.0 / trials);
    for (events, trials, bound) in [
        (0, 1, 0.95),
        (0, 4010, 0.000_746_79),
        (0, 10_000_000, none_of(1e7)),
        (1, 10, 0.394_163),
        (5, 100, 0.102_253),
        (9, 10, 0.95_f64.powf(0.1)),
        (10, 10, 1.0),
    ] {
        let found = upper_bound_95(events, trials).unwrap();
        assert!((found / bound - 1.0).abs() < 1e-4, "{events} of {trials}: {found}");
    }
    assert_eq!((upper_bound_95(0, 0), upper_bound_95(2, 1)), (None, None));
}

#[test]
fn the_interval_matches_the_normal_approximation_in_any_order() {
    // Speedups of 1 and 3 on equal times: a mean of 2, with a standard error of 0.05.
    let mut tasks = [(1.0, 1.0), (3.0, 1.0)].repeat(200);
    let [low, high] = speedup_interval(&tasks);
    assert!((low - 1.902).abs() < 0.01 && (high - 2.098).abs() < 0.01, "{low} to {high}");
    tasks.reverse();
    assert_eq!(speedup_interval(&tasks), [low, high]);
}

#[test]
fn long_tasks_weigh_more() {
    let [low, high] = speedup_interval(&[(100.0, 100.0), (1.0, 0.1)].repeat(50));
    assert!(1.0 < low && high < 1.02, "{low} to {high}");
}

#[test]
fn too_little_data_gives_a_point() {
    assert_eq!(speedup_interval(&[(3.0, 2.0)]), [1.5, 1.5]);
    assert_eq!(speedup_interval(&[(0.0, 0.0)]), [1.0, 1.0]);
    assert_eq!(speedup_interval(&[]), [1.0, 1.0]);
}

//! `--drafter-command`

use crate::support::{Exit, REPOSITORY, Site, finish, logs};

fn replay(site: &Site, drafter: &str) -> Exit {
    site.write_logs("logs", 4, |task, number| logs::routine(task, &format!("a b own{number}")));
    let mut command = site.command("replay logs --out out --folds 2");
    finish(command.args(["--drafter-command", drafter]))
}

#[test]
fn the_example_is_trained_on_the_other_fold() {
    let site = Site::new();
    replay(&site, &format!("python3 {REPOSITORY}/python/examples/bigram_drafter.py")).expect(0);
    assert_eq!([&site.summary()["top_3_hits"], &site.summary()["calls"]], [8, 12]);
    assert_eq!(site.summary()["drafter"], "command");
}

#[test]
fn its_latency_is_charged() {
    let site = Site::new();
    let slow = r#"while read -r line; do sleep 0.05
        echo '{"drafts": [[{"calls": [{"function_name": "a", "arguments": {}}]}]]}'; done"#;
    replay(&site, slow).expect(0);
    let starts = site.events("speculate");
    assert!(!starts.is_empty() && starts.iter().all(|it| it["at"].as_f64() >= Some(0.05)));
}

#[test]
fn one_that_cannot_train_is_an_error() {
    replay(&Site::new(), "exit 3").expect(2).complains("failed to train: it exited");
    replay(&Site::new(), "echo hello; cat").expect(2).complains("malformed");
}

#[test]
fn one_that_dies_later_costs_only_its_guesses() {
    let site = Site::new();
    replay(&site, "read -r line; echo {}").expect(0).complains("makes no more guesses");
    assert_eq!([&site.summary()["calls"], &site.summary()["calls_reused"]], [12, 0]);
}

#[test]
fn a_reply_without_drafts_is_not_taken_for_no_guess() {
    replay(&Site::new(), "while read -r line; do echo {}; done").complains("has no `drafts`");
}

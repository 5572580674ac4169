//! `runahead doctor`

use crate::support::{Site, finish, lacks_sandbox, logs};

#[test]
fn it_finds_a_sound_machine_sound_and_leaves_nothing() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    let report = site.run("doctor").expect(0).stdout;
    for check in ["containment", "speculation"] {
        assert!(report.lines().any(|line| line.split_whitespace().eq([check, "ok"])), "{report}");
    }
    assert_eq!(site.list("tmp"), [""; 0]);
}

#[test]
fn without_containment_it_names_the_cause_and_no_command_runs() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    let missing = site.path("missing");
    let report = finish(site.command("doctor").env("TMPDIR", &missing)).expect(1).stdout;
    assert!(
        report.contains("cannot make a scratch folder") && report.contains("TMPDIR"),
        "{report}"
    );

    site.write_log("log.json", &logs::shell("task", &["touch ~/ran"]));
    let mut replay = site.command("replay log.json --out out --env shell");
    finish(replay.env("TMPDIR", &missing)).expect(2).complains("cannot be contained");
    assert!(!site.path("home/ran").exists() && !site.path("out").exists());
}

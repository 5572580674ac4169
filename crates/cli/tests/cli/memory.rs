//! `--memory`

use crate::support::{Site, logs};

fn site() -> Site {
    let site = Site::new();
    for folder in ["one", "other", "new"] {
        site.write_logs(folder, 4, |task, _| logs::routine(task, "a b c"));
    }
    site
}

#[test]
fn it_learns_from_run_to_run_and_across_replays_only_when_asked() {
    let site = site();
    assert_eq!(site.replay("one")["top_1_hits"], 0);
    assert_eq!(site.replay("one --memory memory")["top_1_hits"], 9);
    assert_eq!(site.replay("new/0.json --memory memory")["top_1_hits"], 3);
}

#[test]
fn a_run_is_remembered_once_and_never_helps_its_own_task() {
    let site = site();
    for _ in 0..2 {
        assert_eq!(site.replay("one/0.json --memory memory")["top_1_hits"], 0);
    }
    assert_eq!(site.read("memory").lines().count(), 1);
}

#[test]
fn two_replays_at_once_lose_nothing() {
    let site = site();
    std::thread::scope(|scope| {
        for name in ["one", "other"] {
            let site = &site;
            scope.spawn(move || {
                site.run(&format!("replay {name} --memory memory --out out-{name}")).expect(0)
            });
        }
    });
    site.replay("new --memory memory");
    assert_eq!(site.read("memory").lines().count(), 12);
}

#[test]
fn half_a_line_from_a_crash_is_dropped_and_the_rest_is_kept() {
    let site = site();
    site.replay("one --memory memory");
    let whole = site.read("memory");
    site.write("memory", &whole[..whole.len() - 30]);
    assert_eq!(site.replay("new/0.json --memory memory")["top_1_hits"], 3);
    assert_eq!(site.read("memory").lines().count(), 4);
}

#[test]
fn another_file_is_refused_and_left_alone() {
    let site = site();
    site.write("notes", "mine");
    site.run("replay one --memory notes --out out").expect(2).complains("notes");
    assert_eq!(site.read("notes"), "mine");
}

//! `--memory` and `--learn-in-order`

use runahead_trajectory::Trajectory;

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

#[test]
fn learning_in_order_goes_by_when_each_run_began() {
    let site = Site::new();
    // The files' order is not that of the runs, and the last run repeats the first one's task.
    for (file, task, began_at) in [("a", "two", 20.0), ("b", "one", 30.0), ("c", "one", 10.0)] {
        let log = Trajectory { began_at: Some(began_at), ..logs::routine(task, "a b c") };
        site.write_log(&format!("logs/{file}.json"), &log);
    }
    for (runs, hits) in [("a c", 3), ("b c", 0), ("a b c", 6)] {
        let paths = String::from_iter(runs.split(' ').map(|file| format!("logs/{file}.json ")));
        assert_eq!(site.replay(&format!("{paths} --learn-in-order"))["top_1_hits"], hits, "{runs}");
    }
    for shard in ["0/2", "1/2"] {
        let summary =
            site.replay(&format!("logs/a.json logs/c.json --learn-in-order --shard {shard}"));
        let is_later = site.events("end")[0]["task"] == "two";
        assert_eq!(summary["top_1_hits"], if is_later { 3 } else { 0 });
    }
}

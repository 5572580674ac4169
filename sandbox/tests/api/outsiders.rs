//! A workspace in place is shared with its user, their programs and other sandboxes.

use std::fs::{self, File};
use std::thread;

use runahead_sandbox::{Aspect, Miss, Output, Reason};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use crate::fixture::{DESCRIBE, Fixture, Site, assert_missed, require};
use crate::support::Driver;

const SETUP: &str = "echo old > file; echo old > input; mkdir folder elsewhere; touch folder/old";

/// A guess, and an edit that committing it would lose or ignore.
const CONFLICTS: [(&str, &str); 9] = [
    ("echo guess >> file", "echo user >> file"),
    ("sed -i s/old/guess/ file", "echo user > file"),
    ("echo guess > file", "chmod 600 file"),
    ("echo guess > file", "rm file; mkfifo file"),
    ("echo guess > new; echo guess > other", "echo user > new"),
    ("cp input file", "echo user > input"),
    ("rm -r folder; echo guess > folder", "echo user > folder/new"),
    ("chmod g+w folder", "chmod 700 folder"),
    ("echo guess > folder/new", "rm -r folder; ln -s elsewhere folder"),
];

#[test]
fn an_edit_before_verification_stays() {
    require!();
    for (guess, edit) in CONFLICTS {
        let mut fixture = Fixture::in_place(SETUP);
        let id = fixture.guess(guess, &[]);
        let edited = fixture.site.edit(&format!("{edit}; {DESCRIBE}"));
        assert!(matches!(fixture.serve(id), Err(Miss { reason: Reason::Stale(_), .. })), "{edit}");
        assert_eq!(fixture.site.edit(DESCRIBE), edited);
    }
}

#[test]
fn an_edit_between_verification_and_commit_stays() {
    require!();
    for (guess, edit) in CONFLICTS.into_iter().chain([("echo guess > file", "echo user > file")]) {
        let mut fixture = Fixture::in_place(SETUP);
        let id = fixture.guess(guess, &[]);
        let verified = fixture.verify(id).unwrap().unwrap();
        let edited = fixture.site.edit(&format!("{edit}; {DESCRIBE}"));
        assert!(fixture.commit(verified, false).unwrap().is_err(), "{edit}");
        assert_eq!(fixture.site.edit(DESCRIBE), edited);
    }
}

/// Makes the edit once the speculation has run `before`, and before it runs `after`.
fn edit_while_running(before: &str, edit: &str, after: &str) -> (Fixture, Result<Output, Miss>) {
    let mut fixture = Fixture::new(&format!("{SETUP}; mkdir ../gate; : > ../gate/open"), |site| {
        let mut config = site.in_place();
        config.read_only = vec![site.path("gate")];
        config
    });
    let gate = fixture.site.path("gate/open");
    let watch = inotify::init(CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watch, &gate, WatchFlags::OPEN).unwrap();
    let command = format!("{before}; until read < {}; do :; done; {after}", gate.display());
    let id = fixture.launch(&command, &[]);
    fixture.promote(id).unwrap();
    rustix::io::read(&watch, &mut [0; 256]).unwrap();
    fixture.site.edit(edit);
    fs::write(gate, "\n").unwrap();
    let outcome = fixture.serve(id);
    (fixture, outcome)
}

#[test]
fn an_edit_during_a_speculation_stays() {
    require!();
    let (fixture, outcome) = edit_while_running("echo guess >> file", "echo user >> file", "");
    assert_missed(outcome, Reason::Stale(Aspect::Content), "/workspace/file");
    assert_eq!(fixture.site.edit("cat file"), "old\nuser\n");
}

#[test]
fn a_name_that_comes_and_goes_is_noticed() {
    require!();
    let (_, outcome) = edit_while_running("[ -e new ]", "touch new; rm new", "");
    assert_missed(outcome, Reason::ChangedDuringRun, "/workspace/new");
}

/// A program that looks into the fork through /proc makes the overlay remember what it found there.
#[test]
fn a_fork_that_remembers_an_older_state_is_noticed() {
    require!();
    let look = "for fork in /proc/[0-9]*/cwd; do [ -e $fork/late ]; done";
    let (_, outcome) = edit_while_running(":", &format!("{look}; touch late"), "[ -e late ]");
    assert_missed(outcome, Reason::IncompleteRecord, "/workspace/late");
}

#[test]
fn an_outside_lock() {
    require!();
    let mut fixture = Fixture::in_place(SETUP);
    let lock = File::open(fixture.site.path("workspace/file")).unwrap();
    lock.lock().unwrap();
    assert_missed(fixture.attempt("flock -n file true"), Reason::OutsideLock, "/workspace/file");
    lock.unlock().unwrap();
    fixture.attempt("flock -n file true").unwrap();
}

#[test]
fn an_outside_writer() {
    require!();
    let mut fixture = Fixture::in_place(SETUP);
    let id = fixture.guess("echo guess >> file", &[]);
    let verified = fixture.verify(id).unwrap().unwrap();
    let _log = File::options().append(true).open(fixture.site.path("workspace/file")).unwrap();
    assert_missed(fixture.commit(verified, false).unwrap(), Reason::OutsideWriter, "file");
    assert_missed(fixture.attempt("echo guess >> file"), Reason::OutsideWriter, "file");
}

#[test]
fn a_wait_for_another_program() {
    require!();
    let mut fixture = Fixture::in_place(SETUP);
    assert_missed(fixture.attempt("sleep 1000; cat file"), Reason::Waits, "sleeps");
    assert_missed(fixture.attempt("echo new > input; sleep 0.5; cat file"), Reason::Waits, "input");
    assert_missed(fixture.attempt("until [ -e new ]; do sleep 0.2; done"), Reason::Waits, "");
}

#[test]
fn a_sleep_still_gives_another_program_its_time() {
    require!();
    let mut fixture = Fixture::in_place(SETUP);
    let busy = "end=$((SECONDS + 2)); while ((SECONDS < end)); do :; done";
    let [first, second] =
        [(); 2].map(|()| fixture.launch(&format!("{busy}; sleep 1; cat file"), &[]));
    assert!(fixture.wait(second).is_ok());
    assert_eq!(fixture.serve(first).unwrap().text, "old\n");
    let file = fixture.site.path("workspace/file");
    let writer = thread::spawn(move || {
        thread::sleep(std::time::Duration::from_millis(100));
        fs::write(file, "new").unwrap();
    });
    assert_missed(fixture.serve(second), Reason::Stale(Aspect::Content), "/workspace/file");
    writer.join().unwrap();
}

#[test]
fn two_sandboxes_lose_no_update() {
    require!();
    let site = Site::new("echo 0 > count");
    let add_twenty = || {
        let mut driver = Driver::start(site.in_place()).unwrap();
        for _ in 0..20 {
            while let Err(miss) = driver.attempt("read n < count; echo $((n + 1)) > count") {
                assert!(miss.reason.is_passing(), "{miss:?}");
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(add_twenty);
        scope.spawn(add_twenty);
    });
    assert_eq!(site.edit("cat count; ls ../scratch"), "40\n");
}

//! Each kind of dependency is needed: without it, a wrong result is committed.

use runahead_sandbox::{Aspect, Reason, Validator};

use crate::fixture::{DESCRIBE, Fixture, assert_missed, require, serial_run};

const SETUP: &str = "echo old > file; ln -s file link; mkdir folder; touch -d @1000 folder";

/// `step` lands between the speculation of `guess` and its commit.
fn is_needed(aspect: Aspect, path: &str, guess: &str, step: &str) {
    require!();
    let play = |validator| {
        let mut fixture = Fixture::new(SETUP, |site| {
            let mut config = site.copied();
            config.validator = validator;
            config
        });
        let id = fixture.guess(guess, &[]);
        fixture.run(step);
        fixture.serve(id).map(|output| output.text + &fixture.run(DESCRIBE).text)
    };
    assert_missed(play(Validator::Traced), Reason::Stale(aspect), &format!("/workspace/{path}"));
    assert_ne!(play(Validator::TracedWithout(aspect)).unwrap(), serial_run(SETUP, &[step, guess]));
}

#[test]
fn lookup() {
    is_needed(Aspect::Lookup, "new", "[ -e new ] || echo absent", "touch new");
}

#[test]
fn target() {
    is_needed(Aspect::Target, "link", "readlink link", "ln -sfn folder link");
}

#[test]
fn attributes() {
    is_needed(Aspect::Attributes, "file", "echo new > file", "ln file other");
}

#[test]
fn content() {
    is_needed(Aspect::Content, "file", "read line < file; echo $line", "echo new > file");
}

#[test]
fn metadata() {
    is_needed(Aspect::Metadata, "file", "stat -c %s file", "echo more >> file");
}

#[test]
fn entries() {
    let step = "touch folder/new; touch -d @1000 folder";
    is_needed(Aspect::Entries, "folder", "echo folder/*", step);
}

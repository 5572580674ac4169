//! Speculations commit in any order that their dependencies allow, and in no other.

use runahead_sandbox::{Aspect, Reason};

use crate::fixture::{Fixture, assert_missed, require};

#[test]
fn a_chain_commits_in_part() {
    require!();
    let mut fixture = Fixture::copied("");
    let first = fixture.guess("echo 1 > a", &[]);
    let second = fixture.guess("echo 2 > b", &[first]);
    let reads_first = fixture.guess("cat a", &[first, second]);
    let reads_second = fixture.guess("cat b", &[first, second]);
    assert_eq!(fixture.wait(reads_first).unwrap().read_from, [first]);
    fixture.discard(second).unwrap();
    fixture.serve(first).unwrap();
    assert_eq!(fixture.serve(reads_first).unwrap().text, "1\n");
    assert_missed(fixture.serve(reads_second), Reason::Stale(Aspect::Lookup), "/workspace/b");
}

#[test]
fn a_real_command_voids_a_verification() {
    require!();
    let mut fixture = Fixture::copied("echo old > file");
    let id = fixture.guess("cp file copy", &[]);
    let verified = fixture.verify(id).unwrap().unwrap();
    fixture.run("echo new > file");
    assert_missed(fixture.commit(verified, false).unwrap(), Reason::Cancelled, "");
}

#[test]
fn another_commit_voids_a_verification() {
    require!();
    let mut fixture = Fixture::copied("echo old > file");
    let ids = ["cp file copy", "echo new > file"].map(|command| fixture.guess(command, &[]));
    let [reader, writer] = ids.map(|id| fixture.verify(id).unwrap().unwrap());
    fixture.commit(writer, false).unwrap().unwrap();
    assert_missed(fixture.commit(reader, false).unwrap(), Reason::Cancelled, "");
}

#[test]
fn nothing_is_verified_while_a_real_command_waits_to_start() {
    require!();
    let mut fixture = Fixture::new("", |site| {
        let mut config = site.copied();
        config.pace_writes = true;
        config
    });
    let id = fixture.guess("true", &[]);
    fixture.run("true");
    runahead_sandbox::Sandbox::run(&fixture, "sleep 1000", true).unwrap();
    assert_missed(fixture.verify(id).unwrap(), Reason::BackgroundProcess, "");
}

#[test]
fn a_discarded_speculation_is_not_taken_for_the_next_with_its_id() {
    require!();
    let mut fixture = Fixture::copied("");
    for id in 100..120 {
        fixture.speculate(id, "echo old", &[]).unwrap();
        fixture.discard(id).unwrap();
        fixture.speculate(id, "sleep 0.01; echo new", &[]).unwrap();
        // The old one may have been reported before it was discarded.
        match fixture.wait(id).unwrap().output.text.as_str() {
            "old\n" => fixture.discard(id).unwrap(),
            text => assert_eq!(text, "new\n"),
        }
    }
}

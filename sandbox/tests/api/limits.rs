//! A speculation that runs away is stopped, and the sandbox goes on.

use runahead_sandbox::{Limits, Reason};

use crate::fixture::{Fixture, assert_missed, has_containers, require};

fn is_stopped(command: &str, reason: Reason, lower: impl FnOnce(&mut Limits)) {
    require!();
    let mut fixture = Fixture::new("", |site| {
        let mut config = site.copied();
        lower(&mut config.limits);
        config
    });
    let id = fixture.launch(command, &[]);
    assert_missed(fixture.wait(id), reason, "over");
    assert!(!fixture.has_processes().unwrap());
}

#[test]
fn time() {
    is_stopped("sleep 1000", Reason::TimeLimit, |limits| limits.seconds = 0.2);
}

#[test]
fn memory() {
    let command = "printf -v text %20000000s; sleep 1000; :";
    is_stopped(command, Reason::MemoryLimit, |limits| limits.memory_mb = 10);
}

#[test]
fn disk() {
    let command = "head -c 4M /dev/zero > file; sleep 1000";
    is_stopped(command, Reason::DiskLimit, |limits| limits.disk_mb = 1);
}

#[test]
fn processes() {
    let command = "for i in {1..20}; do sleep 1000 & done; wait";
    is_stopped(command, Reason::ProcessLimit, |limits| limits.processes = 8);
}

#[test]
fn output() {
    is_stopped("yes", Reason::OutputLimit, |limits| limits.output_mb = 1);
}

#[test]
fn a_full_scratch_disk() {
    require!(has_containers());
    let mut fixture = Fixture::new("", |site| {
        let mut config = site.in_place();
        site.start_in_container(&mut config, "mount -t tmpfs -o size=24m tmpfs scratch");
        config
    });
    assert_missed(fixture.attempt("head -c 32M /dev/zero > file"), Reason::ScratchFull, "");
    assert_eq!(fixture.site.edit("ls"), "");
}

#[test]
fn a_slow_real_command_gets_the_machine_to_itself() {
    require!();
    let mut fixture = Fixture::new("", |site| {
        let mut config = site.copied();
        config.limits.seconds = 4.0;
        config
    });
    let id = fixture.launch("sleep 1000", &[]);
    fixture.run("sleep 1.5");
    assert_missed(fixture.wait(id), Reason::GaveWay, "slow command");
}

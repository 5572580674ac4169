//! What a speculation may not do, and the reason that it is given.

use runahead_sandbox::{Reason, Validator};

use crate::fixture::{DESCRIBE, Fixture, Site, assert_missed, has_containers, require, works};

const SETUP: &str = "echo 1 > file; mkdir folder; echo 2 > one; ln one two; mkfifo pipe";

#[track_caller]
fn is_refused(command: &str, reason: Reason, evidence: &str) {
    let mut fixture = Fixture::in_place(SETUP);
    let before = fixture.site.edit(DESCRIBE);
    let outcome = fixture.attempt(&format!("echo trace > file; {command}"));
    assert_missed(outcome, reason, evidence);
    assert_eq!(fixture.site.edit(DESCRIBE), before);
}

#[test]
fn what_an_overlay_would_get_wrong() {
    require!();
    is_refused("mv folder moved", Reason::DirectoryRename, "/workspace/folder");
    is_refused("echo 3 >> one", Reason::HardLink, "/workspace/one");
    is_refused("cat pipe", Reason::SpecialFile, "/workspace/pipe");
    is_refused("mkfifo new", Reason::SpecialFile, "");
    is_refused("cat /proc/1/stat", Reason::ProcessState, "/proc/1/stat");
    is_refused("mkdir gone; cd gone; rmdir ../gone; ls ..", Reason::IncompleteRecord, "removed");
}

#[test]
fn system_calls_that_cannot_be_followed() {
    require!(works("perl -e 1"));
    let call = |number: libc::c_long, arguments: &str| {
        format!("perl -e 'my @arguments = ({arguments}); syscall({number}, @arguments)'")
    };
    let mark = call(libc::SYS_setxattr, r#""folder", "user.overlay.opaque", "y", 1, 0"#);
    is_refused(&mark, Reason::OverlayAttribute, "/workspace/folder");
    let unreadable = call(libc::SYS_mkdirat, "-100, 8, 0");
    is_refused(&unreadable, Reason::IncompleteRecord, "could not be read");
    is_refused(&call(9999, ""), Reason::UnknownSyscall, "9999");
    is_refused(&call(0x4000_0000 + libc::SYS_getpid, ""), Reason::ForeignAbi, "");
    is_refused(&call(libc::SYS_ptrace, "0, 0, 0, 0"), Reason::NestedTracer, "");
    let blocked = r#"open A, "file"; flock A, 2; open B, "file";
        $SIG{ALRM} = sub { alarm 1 }; alarm 1; flock B, 2"#;
    is_refused(&format!("perl -e '{blocked}'"), Reason::Interrupted, "");
}

#[test]
fn a_command_that_cannot_start() {
    require!();
    is_refused("echo \0", Reason::SandboxFailure, "nul");
}

#[test]
fn a_git_index_that_holds_a_ctime_which_the_commit_changes() {
    require!(works("git --version"));
    is_refused("git init -q; git add file", Reason::GitIndex, "/workspace/.git/index");
}

#[test]
fn what_a_copy_up_would_lose() {
    require!(works("chattr -V 2>&1 | grep -q chattr"));
    let setup = "mkdir flagged-folder; touch flagged plain; chattr +d flagged*
        fallocate -l 1M reserved; touch past-end; fallocate -n -l 1M past-end
        echo data > sparse; truncate -s 1M sparse; ln -s nowhere flagged-folder/link";
    let mut fixture = Fixture::in_place(setup);
    for (command, reason, path) in [
        ("echo > flagged", Reason::InodeFlags, "flagged"),
        ("touch flagged-folder/new", Reason::InodeFlags, "flagged-folder"),
        ("touch -h flagged-folder/link", Reason::InodeFlags, "flagged-folder/link"),
        ("echo >> reserved", Reason::FileBlocks, "reserved"),
        ("chmod +x past-end", Reason::FileBlocks, "past-end"),
    ] {
        assert_missed(fixture.attempt(command), reason, path);
    }
    let before = fixture.site.edit("stat -c '%b %.9Y' sparse; cksum < sparse");
    fixture.attempt("echo > reserved; mv sparse moved").unwrap();
    assert_eq!(fixture.site.edit("stat -c '%b %.9Y' moved; cksum < moved"), before);
    let id = fixture.guess("echo > plain", &[]);
    fixture.site.edit("chattr +d plain");
    assert_missed(fixture.serve(id), Reason::InodeFlags, "plain");
}

#[test]
fn a_survivor() {
    require!();
    let mut fixture = Fixture::copied("");
    assert_missed(fixture.attempt("setsid sleep 1000 &"), Reason::Survivor, "");
    assert!(!fixture.has_processes().unwrap());
}

/// Were its system calls to fail once the shell is gone, it could end before it is looked for.
#[test]
fn a_survivor_never_ends_early_unnoticed() {
    require!();
    let mut fixture = Fixture::copied("");
    for round in 0..200 {
        match fixture.attempt(&format!("for i in 1 2 3 4 5 6; do : > {round}-$i; done &")) {
            Ok(_) => assert_eq!(fixture.run(&format!("[ -e {round}-6 ]")).exit_code, 0),
            Err(miss) => assert_eq!(miss.reason, Reason::Survivor),
        }
    }
}

#[test]
fn a_live_process_of_an_earlier_step() {
    require!();
    let mut fixture = Fixture::copied("");
    let id = fixture.guess("true", &[]);
    fixture.run("sleep 1000 &");
    assert_missed(fixture.serve(id), Reason::BackgroundProcess, "");
}

#[test]
fn policy() {
    require!();
    let mut fixture = Fixture::new("mkdir secrets", |site| {
        let mut config = site.copied();
        config.barred_programs = vec!["tr*te".into()];
        config.barred_paths = vec!["secrets/".into()];
        config
    });
    assert_missed(fixture.attempt("truncate -s0 file"), Reason::Policy, "truncate");
    assert_missed(fixture.attempt("cat secrets/key"), Reason::Policy, "/workspace/secrets");
    assert_eq!(fixture.run("truncate -s0 secrets/key").exit_code, 0);
}

#[test]
fn an_owner_that_the_user_namespace_does_not_map() {
    // Only root can give a file away. The supervisor has no privilege either way.
    require!(rustix::process::geteuid().is_root(), has_containers());
    let mut fixture = Fixture::new("touch file; chmod 666 file; chown 1:1 file", |site| {
        let mut config = site.in_place();
        site.start_in_container(&mut config, ":");
        config
    });
    assert_missed(fixture.attempt("echo >> file"), Reason::ForeignOwner, "/workspace/file");
}

#[test]
fn the_other_validators_see_a_changed_file() {
    require!();
    for validator in [Validator::ContentHash, Validator::RootHash, Validator::PathOverlap] {
        let mut fixture = Fixture::new("echo old > file", |site| {
            let mut config = site.copied();
            config.validator = validator;
            config
        });
        assert_eq!(fixture.attempt("cat file").unwrap(), "old\n");
        let id = fixture.guess("cat file", &[]);
        fixture.run("echo new > file");
        assert_missed(fixture.serve(id), Reason::StateChanged, "");
    }
}

#[test]
fn a_barred_path_may_be_named_where_the_workspace_lies() {
    require!();
    let spellings: [fn(&Site) -> String; 3] = [
        |site| site.path("workspace/key").display().to_string(),
        |_| ".//key".into(),
        |_| ".".into(),
    ];
    for spelling in spellings {
        let mut fixture = Fixture::new("touch key", |site| {
            let mut config = site.copied();
            config.barred_paths = vec![spelling(site)];
            config
        });
        assert_missed(fixture.attempt("cat key"), Reason::Policy, "/workspace");
    }
}

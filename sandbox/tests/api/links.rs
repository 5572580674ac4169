//! Files with several names and renamed directories, which an overlay by itself would get wrong.

use runahead_sandbox::{Miss, Reason};

use crate::fixture::{DESCRIBE, Fixture, Site, assert_missed, require, serial_run};

const SETUP: &str = "echo 1 > a; ln a b; mkdir -p in/deep; ln a in/c; echo 2 > in/deep/file
    ln -s deep in/link; chmod 750 in/deep; touch -d @1000000000 in/deep in";

#[track_caller]
fn is_served_as_bash_runs_it(configure: fn(&Site) -> runahead_sandbox::Config, command: &str) {
    let mut fixture = Fixture::new(SETUP, configure);
    let output = fixture.attempt(command).unwrap_or_else(|miss| panic!("{command}: {miss:?}"));
    let after = "echo more | tee -a [abn] > /dev/null";
    let seen = output + &fixture.run(after).text + &fixture.run(DESCRIBE).text;
    assert_eq!(seen, serial_run(SETUP, &[command, after]), "{command}");
}

#[test]
fn names_of_a_linked_file_come_and_go() {
    require!();
    for command in [
        "rm a; stat -c %h b; stat -c %h - < in/c",
        "rm a b; echo new > a; echo more >> a; stat -c %h a in/c",
        "ln a n; stat -c %h a b n; [ n -ef b ] && echo same",
        "ln a n; ln b m; rm a b; stat -c %h n m in/c; [ n -ef m ] && echo same",
        "mv a n; stat -c %h n b",
        "echo new > n; mv n a; stat -c %h a b",
        "rm -r in; rm b; ln a b; stat -c %h a",
    ] {
        is_served_as_bash_runs_it(Site::in_place, command);
        is_served_as_bash_runs_it(Site::copied, command);
    }
}

#[test]
fn a_linked_file_is_not_changed_through_any_name() {
    require!();
    let mut fixture = Fixture::in_place(SETUP);
    for command in [
        "ln a n; echo 2 >> n",
        "mv a n; chmod +x n",
        "rm a; touch b",
        "perl -e 'rename q(a), q(b)'",
    ] {
        assert_missed(fixture.attempt(command), Reason::HardLink, "/workspace");
    }
}

#[test]
fn a_child_is_not_served_a_link_count_that_its_parent_changes() {
    require!();
    for (parent, child) in [("rm a", "stat -c %h b"), ("mv a n", "stat -c %h n")] {
        let mut fixture = Fixture::in_place(SETUP);
        let first = fixture.guess(parent, &[]);
        let second = fixture.guess(child, &[first]);
        fixture.serve(first).unwrap();
        assert!(matches!(fixture.serve(second), Err(Miss { reason: Reason::Stale(_), .. })));
    }
}

#[test]
fn a_directory_is_renamed_with_all_that_it_holds() {
    require!();
    for command in [
        "mv in out; stat -c '%Y %a %h' out out/deep; stat -c %h a; cat out/link/file",
        "touch in/new; mv in/deep top; rm in/new",
        "perl -e 'rename q(in), q(a) or print $!'",
    ] {
        is_served_as_bash_runs_it(Site::copied, command);
    }
    is_served_as_bash_runs_it(
        Site::in_place,
        "mv in garbage; mv garbage/deep/file .; rm -r garbage",
    );
}

#[test]
fn a_renamed_directory_depends_on_what_it_holds() {
    require!();
    for edit in ["echo 3 >> in/deep/file", "touch in/deep/new", "chmod 700 in/deep", "touch in"] {
        let mut fixture = Fixture::copied(SETUP);
        let id = fixture.guess("mv in out", &[]);
        fixture.run(edit);
        assert!(matches!(fixture.serve(id), Err(Miss { reason: Reason::Stale(_), .. })), "{edit}");
    }
}

#[test]
fn a_directory_that_is_in_use_is_not_renamed() {
    require!();
    let mut fixture = Fixture::copied(SETUP);
    for command in ["cd in/deep; mv ../../in ../../out; ls", "exec 3< in/deep/file; mv in out"] {
        assert_missed(fixture.attempt(command), Reason::DirectoryRename, "in use");
    }
}

#[test]
fn a_name_under_another_mount_is_not_shown_an_old_link_count() {
    require!();
    let mut fixture = Fixture::new("echo 1 > a; mkdir ../store; ln a ../store/file", |site| {
        let mut config = site.in_place();
        config.read_only = vec![site.path("store")];
        config
    });
    let command = format!("rm a; stat -c %h {}", fixture.site.path("store/file").display());
    assert_missed(fixture.attempt(&command), Reason::HardLink, "store/file");
}

#[test]
fn a_rename_that_fails_moves_no_mtime() {
    require!();
    let setup = "mkdir a b; touch a/file b/file file; touch -d @1000000000 . a b";
    let mut fixture = Fixture::copied(setup);
    assert_missed(fixture.attempt("mv -T b a; mv -T a b"), Reason::DirectoryRename, "/workspace/a");
    fixture.attempt("mv -fT a file; mv -T b b/inside; perl -e 'rename q(b), q(b/inside)'").unwrap();
    assert_eq!(fixture.run("stat -c %Y . a b").text, "1000000000\n".repeat(3));
}

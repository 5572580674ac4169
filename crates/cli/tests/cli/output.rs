//! Who can read what is stored, and what happens when a disk or a stream takes no more.

use std::fs::File;
use std::process::Stdio;

use crate::support::{Site, finish, lacks_sandbox, logs};

fn site_with_logs(count: usize) -> Site {
    let site = Site::new();
    site.write_logs("logs", count, |task, _| logs::routine(task, "a b c d e f g h"));
    site
}

/// A script that has the binary as `$0`.
fn script(site: &Site, program: &str, text: &str) -> crate::support::Exit {
    let mut words = program.split(' ');
    let mut command = site.program(words.next().unwrap());
    finish(command.args(words).args(["-ec", text, env!("CARGO_BIN_EXE_runahead")]))
}

#[test]
fn whatever_can_hold_a_commands_output_is_private_under_any_umask() {
    let found = script(
        &site_with_logs(2),
        "bash",
        "umask 0; mkdir kept kept/0; touch kept/memory
        { $0 replay logs --shard 0/2 --out kept/0
          $0 replay logs --shard 1/2 --out kept/new/1
          $0 replay logs --shard 1/2 --out kept/new/1 --resume
          $0 merge kept/0 kept/new/1 --out kept/merged
          $0 replay logs --memory kept/memory --out kept/remembered
          $0 convert logs --out kept/converted
          $0 report kept/merged --out kept/page.html --perfetto kept/trace.json; } >&2
        find kept -mindepth 1 -perm /077",
    );
    assert_eq!(found.expect(0).stdout, "");
}

#[test]
fn a_replay_that_fills_its_disk_says_so_and_can_be_resumed() {
    if lacks_sandbox() {
        return;
    }
    // Each size or number of inodes fills the disk at another write.
    script(
        &site_with_logs(3),
        "unshare --map-root-user --mount bash",
        r#"mkdir disk; stopped=0
        for limit in size={4..80..4}k nr_inodes={2..12}; do
            mount -t tmpfs -o size=9m,nr_inodes=99,$limit tmpfs disk
            if ! $0 replay logs --drafter oracle --out disk/out 2>complaint; then
                grep -q 'No space left' complaint && ! grep '^failed' complaint || exit 3
                stopped=$((stopped + 1))
            fi
            mount -o remount,size=9m,nr_inodes=99 disk
            $0 replay logs --drafter oracle --out disk/out --resume
            $0 audit disk/out --json | grep -q '"trajectories": 3'
            umount disk
        done
        test $stopped -gt 15"#,
    )
    .expect(0);
}

#[test]
fn a_log_that_ends_within_its_first_line_is_started_afresh() {
    let site = site_with_logs(2);
    site.write("out/audit.jsonl", r#"{"event":"settings","for"#);
    site.run("replay logs --out out --resume").expect(0);
    assert_eq!(site.summary()["trajectories"], 2);
}

#[test]
fn a_failed_write_to_stdout_is_an_error_and_the_files_are_still_written() {
    let site = site_with_logs(2);
    for arguments in [
        "replay logs --out out",
        "audit out --json",
        "audit out --verdict accept --csv",
        "headroom logs",
        "completions bash",
        "--help",
        "--version",
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        finish(site.command(arguments).stdout(full)).expect(2).complains("cannot write to stdout");
    }
    assert_eq!(site.summary()["trajectories"], 2);
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_status() {
    let site = site_with_logs(2);
    site.write("logs/broken.json", "{");
    for (arguments, code) in [("replay logs --out out", 1), ("audit nowhere", 2), ("--help", 0)] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        finish(site.command(arguments).stdout(closed()).stderr(closed())).expect(code);
    }
}

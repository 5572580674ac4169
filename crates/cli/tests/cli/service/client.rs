//! What a client gets, whatever becomes of it or of the service.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::{Served, signal, stdout};
use crate::support::{Site, finish, lacks_sandbox, wait_until};

/// Runs until the file `hold` is gone. A speculation never sees it go.
const HELD: &str = "echo once >> count; while [ -e hold ]; do :; done";

#[test]
fn with_no_service_it_is_bash() {
    let site = Site::new();
    let script = "cat; echo \"$0 $1\" >&2; [[ $BASH ]] && exit 7";
    let exit = finish(site.command("sh -c").args([script, "name", "--one"])).expect(7);
    assert_eq!((&exit.stdout[..], &exit.stderr[..]), ("", "name --one\n"));
    let killed = site.command("sh -c").arg("kill -USR1 $$").status().unwrap();
    assert_eq!(killed.signal(), Some(10));
    site.write("home/.bash_profile", "WORD=profile");
    assert_eq!(finish(site.command("sh -lc").arg("echo $WORD")).stdout, "profile\n");
    site.run("sh --shell no-such-shell -c true").expect(127).complains("no-such-shell");
}

#[test]
fn an_edit_outside_the_shell_has_the_command_run_early_again() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    site.write("start/src/value", "one\n");
    let mut served = Served::new(site);
    let command = "cat src/value; cat src/value >> seen; echo apart >&2; exit 3";
    assert_eq!(stdout(served.run(command)), "one\n");
    served.wait_for(command, "finish");
    assert_eq!(served.read("start/seen"), "one\n", "a guess leaves no trace");

    let stale = served.last_guess(command);
    served.write("start/src/value", "two\n");
    wait_until("it is guessed again", || served.last_guess(command)["id"] != stale["id"]);
    served.wait_for(command, "finish");
    let early = served.run(command);
    assert_eq!(
        (early.status.code(), &early.stdout[..], &early.stderr[..]),
        (Some(3), &b"two\n"[..], &b"apart\n"[..])
    );
    assert_eq!(served.read("start/seen"), "one\ntwo\n");

    // No time is left to notice this one.
    served.wait_for(command, "finish");
    served.write("start/src/value", "six\n");
    assert_eq!(stdout(served.run(command)), "six\n");
    assert_eq!(served.sources(3)[..2], ["not_speculated", "speculation"]);
    assert!(served.stop());
    assert!(!served.socket.exists());
    served.site.run("audit out").expect(0);
    served.site.run("report out --out page.html").expect(0);
}

#[test]
fn the_directory_the_variables_and_the_umask_are_part_of_the_call() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    site.write("start/inner/file", "");
    let served = Served::new(site);
    let command = "echo ${PWD##*/} $WORD $(umask) $(ulimit -n)";
    let run = |before: &str| {
        let script =
            format!("umask 22; ulimit -n 99; export WORD=a; {before}; exec \"$0\" sh -c \"$1\"");
        let mut bash = served.program("bash");
        bash.args(["-c", &script, env!("CARGO_BIN_EXE_runahead"), command]);
        stdout(bash.current_dir(served.path("start")).output().unwrap())
    };
    let cases = [
        (":", "start a 0022 99\n"),
        ("WORD=b", "start b 0022 99\n"),
        ("umask 77", "start a 0077 99\n"),
        ("ulimit -n 50", "start a 0022 50\n"),
        ("cd inner; unset OLDPWD", "inner a 0022 99\n"),
    ];
    for (number, (before, expected)) in cases.into_iter().enumerate() {
        assert_eq!(run(before), expected);
        // The guess that was made for the case before is still there. It takes a call to replace it.
        let mut calls = served.sources(number + 1).len();
        wait_until("it is served early", || {
            std::thread::sleep(Duration::from_millis(150));
            assert_eq!(run(before), expected);
            calls += 1;
            served.sources(calls).pop().unwrap() == "speculation"
        });
    }
}

#[test]
fn a_command_that_reads_its_input_gets_the_callers() {
    if lacks_sandbox() {
        return;
    }
    let served = Served::new(Site::new());
    let run = |command: &str, input: &str| {
        let mut client = served
            .sh(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = client.stdin.take().unwrap().write_all(input.as_bytes());
        stdout(client.wait_with_output().unwrap())
    };
    assert_eq!([run("cat", "one"), run("echo deaf", "one")], ["one", "deaf\n"]);
    served.wait_for("cat", "reject");
    served.wait_for("echo deaf", "finish");
    assert_eq!([run("cat", "two"), run("echo deaf", "two")], ["two", "deaf\n"]);
    assert_eq!(served.sources(4)[2..], ["unlike_host", "speculation"]);
}

/// Has a client wait for a speculation that cannot end.
fn await_held() -> (Served, std::process::Child) {
    let served = Served::new(Site::new());
    let started = Instant::now();
    served.run(HELD);
    served.wait_for(HELD, "finish");
    let longest_duration = started.elapsed();
    served.write("start/hold", "");
    served.wait_for(HELD, "speculate");
    // On a busy machine the command counts as slow, and a slow command's guess is given up for a
    // native run if it has only just started.
    std::thread::sleep(longest_duration);
    let client = served.sh(HELD).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    served.wait_for(HELD, "promote");
    (served, client)
}

#[test]
fn a_command_runs_once_if_the_service_is_killed_under_it() {
    if lacks_sandbox() {
        return;
    }
    let (mut served, mut client) = await_held();
    served.service.kill().unwrap();
    wait_until("the client runs it", || served.read("start/count") == "once\nonce\n");
    std::fs::remove_file(served.path("start/hold")).unwrap();
    assert!(client.wait().unwrap().success());
    assert_eq!(served.read("start/count"), "once\nonce\n");
}

#[test]
fn a_signal_ends_a_waiting_client_and_nothing_is_committed() {
    if lacks_sandbox() {
        return;
    }
    let (served, mut client) = await_held();
    signal(&client, "TERM");
    assert_eq!(client.wait().unwrap().signal(), Some(15));
    assert_eq!(served.sources(2)[1], "caller");
    assert_eq!(stdout(served.run("cat count")), "once\n");
}

#[test]
fn a_command_is_not_run_again_if_the_service_dies_in_its_commit() {
    if lacks_sandbox() {
        return;
    }
    let mut served = Served::new(Site::new());
    served.stop();
    let listener = UnixListener::bind(&served.socket).unwrap();
    let mut client = served.sh("touch ran").stderr(Stdio::null()).spawn().unwrap();
    let mut stream = listener.accept().unwrap().0;
    stream
        .write_all(b"\"Wait\"\n{\"Offer\":{\"text\":\"\",\"errors\":\"\",\"exit_code\":0}}\n")
        .unwrap();
    assert_eq!(std::io::BufRead::lines(std::io::BufReader::new(stream)).take(2).count(), 2);
    std::fs::remove_file(&served.socket).unwrap();
    assert_eq!(client.wait().unwrap().code(), Some(125));
    assert!(!served.path("start/ran").exists());
}

#[test]
fn the_service_is_its_owners_and_logs_no_secret() {
    if lacks_sandbox() {
        return;
    }
    let mut served = Served::new(Site::new());
    assert_eq!(served.socket.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    served.site.run("serve --workspace start --out other").expect(2).complains("another service");
    served.site.run("serve --workspace start --out start/log").expect(2).complains("its own log");
    let run = |command| stdout(served.sh(command).env("API_KEY", "hush-hush").output().unwrap());
    assert_eq!(run("echo $API_KEY"), "hush-hush\n");
    served.wait_for("echo $API_KEY", "finish");
    assert_eq!([run("echo $API_KEY"), run("echo hush-hush")], ["hush-hush\n"; 2]);
    run("OTHER_TOKEN=hush-hush-again true");
    let nested = format!("{} sh -c 'echo inner'", env!("CARGO_BIN_EXE_runahead"));
    assert_eq!(run(&nested), "inner\n");
    assert_eq!(served.sources(5)[1], "speculation");
    served.stop();
    served.bash("out", "! grep -r hush .");
}

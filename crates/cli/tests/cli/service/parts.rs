//! One program's early run serves any line that holds that program.

use super::{Served, stdout};
use crate::support::{Site, finish, lacks_sandbox, wait_until};

/// It is slow only for as long as the file `slow` exists, so that the tests are not.
const SCRIPT: &str = "#!/bin/bash
[ -e slow ] && sleep 0.7
seq 5; echo \"$(<value)$WORD\" >&2; echo ran >> count; exit 3";

/// Returns a service that has seen this line take a while.
fn after(line: &str) -> Served {
    let site = Site::new();
    site.write("start/test", SCRIPT);
    site.bash("start", "chmod +x test; touch slow; echo old > value");
    let served = Served::new(site);
    served.run(&format!("{line}; rm slow*"));
    served.sources(1);
    served
}

impl Served {
    /// Edits the value, and waits for a guess of `part` that has seen it. Then runs the line, and
    /// returns its output and where its part came from.
    fn rerun(&self, part: &str, value: &str, line: &str) -> (String, String) {
        if !self.last_guess(part).is_null() {
            self.wait_until_settled(part);
        }
        let before = self.last_guess(part)["id"].clone();
        self.write("start/value", value);
        wait_until("it is guessed again", || self.last_guess(part)["id"] != before);
        self.wait_until_settled(part);
        let (calls, runs) = (self.sources(0).len(), self.read("start/count").lines().count());
        let output = stdout(self.run(line));
        assert!(self.read("start/count").lines().count() <= runs + 1, "{line} ran twice");
        (output, self.sources(calls + 1).remove(calls))
    }

    /// Waits until a guess has finished, and no later edit has been reported for a while.
    fn wait_until_settled(&self, part: &str) {
        wait_until("the guesses have settled", || {
            let log = self.log();
            std::thread::sleep(std::time::Duration::from_millis(400));
            self.last_guess(part)["event"] == "finish" && self.log().len() == log.len()
        });
    }
}

#[test]
fn a_program_is_served_whatever_reads_its_output() {
    if lacks_sandbox() {
        return;
    }
    for part in ["bash test", "./test"] {
        let served = after(&format!("{part} 2>&1 | tail -20"));
        let line = format!("cd . && timeout 300 {part} 2>&1 | grep new; echo ${{PIPESTATUS[0]}}");
        assert_eq!(served.rerun(part, "new", &line), ("new\n3\n".into(), "speculation".into()));
        let line = format!("{part} 2>&1 | head -9 | tail -2");
        assert_eq!(served.rerun(part, "newer", &line), ("5\nnewer\n".into(), "speculation".into()));
        assert_eq!(served.read("start/count"), "ran\n".repeat(3));
    }
}

#[test]
fn a_program_that_would_run_otherwise_runs_natively() {
    if lacks_sandbox() {
        return;
    }
    let served = after("bash test 2>&1 | tail -20");
    for (value, line, expected) in [
        ("a", "bash test 2>&1 | head -2", "1\n2\n"),
        ("b", "WORD=! bash test 2>&1 | tail -1", "b!\n"),
        ("c", "echo d > value; bash test 2>&1 | tail -1", "d\n"),
        ("e", "bash test | tail -1", "5\n"),
    ] {
        let (output, source) = served.rerun("bash test", value, line);
        assert_eq!(output, expected);
        assert_ne!(source, "speculation", "{line}");
    }
}

#[test]
fn a_script_that_timeout_would_give_to_another_shell_runs_natively() {
    if lacks_sandbox() {
        return;
    }
    let served = after("./test 2>&1 | tail -20");
    served.write("start/test", "cat value > /dev/null; echo ${BASH_VERSION:+bash}.");
    let line = "timeout 9 ./test 2>&1 | tail -1";
    assert_eq!(served.rerun("./test", "new", line).1, "caller");
}

#[test]
fn a_part_that_is_not_served_starts_as_bash_would_start_it() {
    if lacks_sandbox() {
        return;
    }
    let served = after("./test 2>&1 | tail -20");
    served.write("start/test", "#!/bin/cat /proc/self/environ");
    served.wait_until_settled("./test");
    let line = "./test | cat";
    let mut bash = served.program("bash");
    bash.args(["-c", line]).current_dir(served.path("start")).env("TMPDIR", served.path("tmp"));
    assert_eq!(stdout(served.run(line)), finish(&mut bash).stdout);
    assert_eq!(served.sources(2)[1], "caller");
}

#[test]
fn the_rest_of_a_split_line_sees_nothing_of_it() {
    if lacks_sandbox() {
        return;
    }
    let served = after("bash test 2>&1 | tail -20");
    served.wait_until_settled("bash test");
    let line = "bash test 2>&1 | wc -l; printenv SHLVL _ PATH; nosuch 'a b' 2>&1; env | sort";
    let mut bash = served.program("bash");
    bash.args(["-c", line]).current_dir(served.path("start")).env("TMPDIR", served.path("tmp"));
    assert_eq!(stdout(served.run(line)), finish(&mut bash).stdout);
    assert_eq!(served.sources(2)[1], "speculation");
}

#[test]
fn a_guess_that_knows_its_mtimes_outlasts_a_command_that_only_reads() {
    if lacks_sandbox() {
        return;
    }
    let served = after("bash test 2>&1 | tail -20");
    served.write("start/test", "echo built > output; stat -c %y output");
    for (between, is_kept) in [("cat value | wc -l", true), ("uname", false)] {
        served.wait_until_settled("bash test");
        let (guess, calls) = (served.last_guess("bash test"), served.sources(0).len());
        served.run(between);
        served.sources(calls + 1);
        served.wait_until_settled("bash test");
        assert_eq!(served.last_guess("bash test") == guess, is_kept, "{between}");
    }
}

#[test]
fn a_project_is_remembered_until_it_is_cleared() {
    if lacks_sandbox() {
        return;
    }
    let served = after("bash test 2>&1 | tail -20").restarted();
    let listing = served.site.run("projects start").expect(0).stdout;
    assert!(listing.contains("/start\n") && listing.contains(" s  bash test\n"), "{listing}");
    served.bash("home", "[ $(stat -c %a .local/state/runahead/projects/*) = 600 ]");
    let outcome = served.rerun("bash test", "new", "bash test 2>&1 | tail -1");
    assert_eq!(outcome, ("new\n".into(), "speculation".into()));
    served.site.run("projects --clear").expect(0);
    assert_eq!(served.site.run("projects").expect(0).stdout, "No command is remembered.\n");
}

#[test]
fn a_damaged_memory_is_named_and_kept() {
    if lacks_sandbox() {
        return;
    }
    let mut served = after("bash test");
    served.stop();
    let folder = "home/.local/state/runahead/projects";
    let file = format!("{folder}/{}", served.list(folder)[0]);
    served.write(&file, r#"{"format": 99}"#);
    served.site.run("projects").expect(1).complains("a newer runahead");
    let served = served.restarted();
    served.run("touch slow; bash test");
    served.sources(1);
    assert_eq!(served.read(&file), r#"{"format": 99}"#);
}

#[test]
fn a_command_in_the_background_holds_nothing_up() {
    if lacks_sandbox() {
        return;
    }
    let served = after("bash test 2>&1 | tail -20");
    let mut server = served.sh("touch up; exec sleep 600").spawn().unwrap();
    wait_until("the server is up", || served.path("start/up").exists());
    served.run("true");
    served.sources(3);
    let outcome = served.rerun("bash test", "new", "bash test 2>&1 | tail -1");
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(outcome, ("new\n".into(), "speculation".into()));
}

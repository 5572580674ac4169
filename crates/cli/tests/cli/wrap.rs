//! `runahead wrap` and `doctor -- COMMAND`, with scripts in the agents' place.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use crate::support::{Exit, Site, finish, lacks_sandbox, wait_until};

/// It is slow only the first time, so that the tests are not.
const TEST: &str = "[ -e count ] || sleep 0.6; echo ran >> count; cat value";

/// A scripted agent defines `run`, and then makes these calls. `settle` waits until the last guess
/// has finished.
const LOOP: &str = r#"
settle() { until sleep 0.5; tail -1 ../out/audit.jsonl | grep -q '"finish"'; do :; done; }
run 'bash test 2>&1 | tail -5'
sleep 0.2; echo new > value; settle
run 'bash test 2>&1 | tail -1'
run 'echo "$SHELL ${BASH_ENV-unset} ${CLAUDE_CODE_SHELL-unset} ${ANTHROPIC_BASE_URL-unset}"; wc -l < count'
"#;

fn wrap(site: &Site, name: &str, script: &str) -> Command {
    site.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}"));
    site.bash("bin", "chmod +x *");
    let mut command = site.command(&format!("wrap --out ../out -- ../bin/{name}"));
    command.current_dir(site.path("start")).env("SHELL", "/bin/bash");
    command
}

fn edit_and_test(name: &str, run: &str, test: &str) -> Exit {
    let site = Site::new();
    site.write("start/test", test);
    site.write("start/value", "old\n");
    site.write("home/shell-snapshots/a.sh", "export FROM_SNAPSHOT=1");
    let exit = finish(&mut wrap(&site, name, &format!("run() {{ {run}; }}\n{LOOP}"))).expect(0);
    assert_eq!(site.list("home/.local/state/runahead"), ["projects"]);
    exit
}

const CODEX: &str = r#"n=$((n + 1)); CODEX_TOOL_CALL_ID=call_0000$n /bin/bash -c "$1""#;

#[test]
fn each_kind_of_agent_is_served_and_its_commands_see_nothing_of_it() {
    if lacks_sandbox() {
        return;
    }
    let claude = r#"SHELL=$CLAUDE_CODE_SHELL $CLAUDE_CODE_SHELL -c \
        "source $HOME/shell-snapshots/a.sh && eval '$1' < /dev/null && pwd -P >| /dev/null" 2>&1"#;
    for (name, run) in [("claude", claude), ("codex", CODEX), ("other", r#"$SHELL -c "$1""#)] {
        let exit = edit_and_test(name, run, TEST).complains("CPU time; 1 of ");
        assert_eq!(exit.stdout, "old\nnew\n/bin/bash unset unset unset\n2\n", "{name}");
        assert_eq!(exit.stderr.contains("not a known one"), name == "other");
    }
}

#[test]
fn a_guess_that_may_have_used_a_calls_id_is_not_served_and_the_variable_is_named() {
    if lacks_sandbox() {
        return;
    }
    let test = format!("{TEST} > /dev/null; echo ${{CODEX_TOOL_CALL_ID#call_}}");
    let exit =
        edit_and_test("codex", CODEX, &test).complains("the variable CODEX_TOOL_CALL_ID is new");
    assert!(exit.stdout.starts_with("00001\n00002\n"), "{}", exit.stdout);
}

#[test]
fn the_agents_exit_status_and_signals_pass_through() {
    if lacks_sandbox() {
        return;
    }
    finish(&mut wrap(&Site::new(), "pi", "exit 7")).expect(7).complains("No command reached");
    let site = Site::new();
    let mut wrapped = wrap(&site, "pi", "touch ready; exec sleep 60");
    let wrapped = wrapped.stderr(std::process::Stdio::null()).spawn().unwrap();
    wait_until("the agent runs", || site.path("start/ready").exists());
    site.bash(".", &format!("kill -TERM {}", wrapped.id()));
    assert_eq!(wrapped.wait_with_output().unwrap().status.signal(), Some(15));
    assert!(site.path("out/summary.json").exists());
}

#[test]
fn the_agent_runs_although_runahead_cannot() {
    let site = Site::new();
    site.write("out/occupied", "");
    let exit = finish(&mut wrap(&site, "other", "$SHELL -c 'echo $SHELL'")).expect(0);
    assert_eq!(exit.complains("The agent runs without runahead").stdout, "/bin/bash\n");
}

#[test]
fn doctor_tries_a_command_and_keeps_none_of_its_writes() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    let doctor = |line| finish(site.command("doctor --").arg(line).current_dir(site.path("start")));
    assert!(
        doctor("touch a; exit 4")
            .expect(0)
            .stdout
            .contains("can be served early. It ended with status 4")
    );
    assert!(doctor("sleep 9 & touch a").expect(1).stdout.contains("was not served early, because"));
    assert!(site.list("start").is_empty());
}

//! Tests a program that uses itself as the supervisor. It has its own `main`, as such a program does.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, fs};

use runahead_sandbox::{Config, Sandbox, Workspace, supervise_if_asked};

/// Makes a copy of this program skip `supervise_if_asked`, and names the file for its error.
const FORGETS: &str = "RUNAHEAD_TEST_FORGETS";

fn main() {
    if let Some(report) = env::var_os(FORGETS) {
        // `/bin/true` ends at once, so a broken check fails this test and cannot recurse.
        return fs::write(report, start_error(Some("/bin/true".as_ref()))).unwrap();
    }
    if env::args().nth(1).as_deref() == Some("--act-as-supervisor") {
        return supervise_if_asked();
    }
    if !cfg!(target_os = "linux") {
        supervise_if_asked();
        return assert!(start_error(None).contains("needs Linux"));
    }
    start_fails_without_the_call();
    a_copy_behind_a_script_starts_no_further_copy();
    supervise_if_asked();
    // The start may still fail, on a machine that forbids namespaces.
    assert!(!start_error(None).contains("supervise_if_asked"));
}

fn start_fails_without_the_call() {
    assert!(start_error(None).contains("supervise_if_asked"));
    assert!(start_error(Some(&env::current_exe().unwrap())).contains("supervise_if_asked"));
}

fn a_copy_behind_a_script_starts_no_further_copy() {
    let folder = tempfile::tempdir().unwrap();
    let [script, report] = ["script", "report"].map(|name| folder.path().join(name));
    let program = env::current_exe().unwrap();
    fs::write(&script, format!("#!/bin/sh\n{FORGETS}={report:?} exec {program:?} \"$@\"\n"))
        .unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    assert_ne!(start_error(Some(&script)), "");
    assert!(fs::read_to_string(report).unwrap().contains("supervise_if_asked"));
}

/// Returns the error of `Sandbox::start`, or an empty string if the sandbox starts.
fn start_error(supervisor: Option<&Path>) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let mut config = Config::new(Workspace::Empty);
    config.scratch = scratch.path().into();
    config.supervisor = supervisor.map_or(config.supervisor, Into::into);
    Sandbox::start(config, drop).err().map(|error| error.to_string()).unwrap_or_default()
}

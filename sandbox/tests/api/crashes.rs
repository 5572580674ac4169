//! After `kill -9`, the next start leaves the workspace wholly before or wholly after a commit,
//! unless someone has changed the workspace since.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{fs, thread};

use runahead_sandbox::{Config, Workspace};
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{DESCRIBE, Site, require, serial_run};
use crate::support::Driver;

const SETUP: &str = "mkdir -p a-folder/empty kept/empty old remade/sub; touch remade/sub/file
    for n in {100..299}; do echo old > old/$n; echo old > file-$n; done";

/// `a-folder` becomes a symlink, so that doing the steps again could reach into `kept`.
const STEP: &str = "rm -r a-folder old remade; ln -s kept a-folder; mkdir -pm 700 new remade/sub
    for n in {100..299}; do echo new >> file-$n; echo new > new/$n; done; ln new/100 new/link";

/// Each condition says when to kill the supervisor. They follow the order of the commit's own
/// steps.
const MOMENTS: [fn(&Path) -> bool; 7] = [
    |_| true,
    |workspace| workspace.join(".runahead-commit/journal.json").exists() || has_begun(workspace),
    has_begun,
    |workspace| !workspace.join("old/200").exists(),
    |workspace| workspace.join("a-folder").is_symlink(),
    is_halfway,
    |workspace| !workspace.join("remade/sub/file").exists() && workspace.join("remade").exists(),
];

fn has_begun(workspace: &Path) -> bool {
    workspace.join("new").exists()
}

fn is_halfway(workspace: &Path) -> bool {
    workspace.join("file-110").metadata().is_ok_and(|file| file.len() > 4)
}

#[test]
fn on_one_filesystem() {
    require!();
    crash_at_every_moment(Site::in_place);
}

#[test]
fn across_filesystems() {
    require!();
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    crash_at_every_moment(|site| {
        let mut config = site.in_place();
        config.scratch = scratch.path().into();
        config
    });
}

#[test]
fn a_moved_workspace_is_finished_without_its_scratch_folder() {
    require!();
    let site = crash_halfway();
    site.edit("rm -r ../scratch; mkdir ../scratch; mv ../workspace ../moved");
    let mut config = site.in_place();
    config.workspace = Workspace::InPlace(site.path("moved"));
    assert!(start_and_listen(&site, config).contains("It is finished now."));
    fs::rename(site.path("moved"), site.path("workspace")).unwrap();
    assert_eq!(site.edit(DESCRIBE), serial_run(SETUP, &[STEP]));
}

#[test]
fn a_workspace_that_has_changed_since_is_left_alone() {
    require!();
    for change in ["echo mine > file-100", "echo mine > file-299", "rm -r new", "touch kept/note"] {
        let site = crash_halfway();
        site.edit(change);
        let expected = site.edit(&format!("{DESCRIBE} | grep -v runahead-commit"));
        let warning = start_and_listen(&site, site.in_place());
        assert!(warning.contains("has changed since"), "{change}: {warning}");
        assert_eq!(site.edit(DESCRIBE), expected, "{change}");
    }
}

#[test]
fn only_a_sandbox_on_the_same_workspace_touches_it() {
    require!();
    let site = crash_halfway();
    site.edit("cp -a . ../copy");
    let crashed = site.edit(DESCRIBE);
    for workspace in [
        Workspace::Empty,
        Workspace::CopyOf(site.path("workspace")),
        Workspace::InPlace(site.path("copy")),
    ] {
        let mut config = site.in_place();
        config.workspace = workspace;
        start_and_listen(&site, config);
        assert_eq!(site.edit(DESCRIBE), crashed);
    }
}

#[test]
fn a_journal_of_format_1_is_finished_on_the_same_terms() {
    require!();
    for (change, outcome) in [(":", "staged\n"), ("sleep 0.02; touch mine", "")] {
        let site = Site::new("mkdir ../scratch/runahead-scratch-old; cd $_; echo staged > staged");
        let (scratch, workspace) =
            (site.path("scratch/runahead-scratch-old"), site.path("workspace"));
        let name = |path: &Path| serde_json::json!({"Unix": path.as_os_str().as_bytes()});
        let put =
            serde_json::json!({"Put": {"staged": name(&scratch.join("staged")), "expected": null}});
        let steps = serde_json::json!([
            {"path": name(&workspace.join("made")), "action": "MakeDirectory"},
            {"path": name(&workspace.join("made/file")), "action": put},
        ]);
        let journal = serde_json::json!({"format": 1, "steps": steps});
        fs::write(scratch.join("journal.json"), journal.to_string()).unwrap();
        site.edit(change);
        assert_eq!(start_and_listen(&site, site.copied()), "");
        assert!(start_and_listen(&site, site.in_place()).contains("was cut short"));
        assert_eq!(site.edit("cat made/file 2> /dev/null; ls ../scratch"), outcome);
    }
}

/// Starts a sandbox and ends it again. Returns what it said on stderr.
fn start_and_listen(site: &Site, mut config: Config) -> String {
    let (supervisor, said) = (config.supervisor.display(), site.path("said"));
    let script = format!("#!/bin/sh\nexec {supervisor} \"$@\" 2> {}\n", said.display());
    fs::write(site.path("script"), script).unwrap();
    // A child writes the file, so that no other thread's child can hold it open and keep it busy.
    crate::support::bash(&site.path(""), "install script listening");
    config.supervisor = site.path("listening");
    drop(Driver::start(config).unwrap());
    fs::read_to_string(said).unwrap()
}

/// On a busy machine the kill can come too late, and is then tried again.
fn crash_halfway() -> Site {
    let crashed = (0..50).map(|_| Site::new(SETUP)).find(|site| {
        crash(site.in_place(), &site.path("workspace"), is_halfway);
        site.edit("cat file-299") == "old\n"
    });
    crashed.expect("some kill comes in the middle of the commit")
}

fn crash_at_every_moment(configure: impl Fn(&Site) -> Config) {
    let (before, after) = (serial_run(SETUP, &[]), serial_run(SETUP, &[STEP]));
    for (number, has_come) in MOMENTS.into_iter().enumerate() {
        let site = Site::new(SETUP);
        let config = configure(&site);
        let was_answered = crash(config.clone(), &site.path("workspace"), has_come);
        start_and_listen(&site, config.clone());
        let state = site.edit(DESCRIBE);
        let may_be_before = number < 2 && !was_answered;
        assert!(state == after || (may_be_before && state == before), "moment {number}");
        assert_eq!(config.scratch.read_dir().unwrap().count(), 0, "moment {number}");
    }
}

/// Kills the supervisor once the moment has come. Returns whether the commit was answered first.
fn crash(config: Config, workspace: &Path, has_come: fn(&Path) -> bool) -> bool {
    let mut driver = Driver::start(config).unwrap();
    let id = driver.guess(STEP, &[]);
    let verified = driver.verify(id).unwrap().unwrap();
    let supervisor = Pid::from_raw(driver.supervisor_pid() as i32).unwrap();
    // The driver outlives the kill, so that the pid is not reaped and given to another process.
    let committer = thread::spawn(move || (driver.commit(verified, false).is_ok(), driver));
    while !has_come(workspace) && !committer.is_finished() {
        thread::yield_now();
    }
    kill_process(supervisor, Signal::KILL).unwrap();
    committer.join().unwrap().0
}

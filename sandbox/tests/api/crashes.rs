//! After `kill -9`, the next start leaves the workspace wholly before or wholly after a commit.

use std::path::Path;
use std::thread;

use runahead_sandbox::Config;
use rustix::process::{Pid, Signal, kill_process};

use crate::fixture::{DESCRIBE, Site, require, serial_run};
use crate::support::Driver;

const SETUP: &str = "mkdir -p a-folder/empty kept/empty old remade/sub; touch remade/sub/file
    for n in {100..299}; do echo old > old/$n; echo old > file-$n; done";

/// `a-folder` becomes a symlink, so that doing the steps again could reach into `kept`.
const STEP: &str = "rm -r a-folder old remade; ln -s kept a-folder; mkdir -pm 700 new remade/sub
    for n in {100..299}; do echo new >> file-$n; echo new > new/$n; done; ln new/100 new/link";

/// Each says when to strike. They follow the order of the commit's own steps.
const MOMENTS: [fn(&Path) -> bool; 8] = [
    |_| true,
    |workspace| !workspace.join("a-folder/empty").exists() || workspace.join("new").exists(),
    |workspace| !workspace.join("old/200").exists(),
    |workspace| workspace.join("a-folder").is_symlink(),
    |workspace| workspace.join("file-200").metadata().is_ok_and(|it| it.len() > 4),
    |workspace| workspace.join("new").exists(),
    |workspace| workspace.join("new/200").exists(),
    |workspace| workspace.join("new/link").exists(),
];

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

fn crash_at_every_moment(configure: impl Fn(&Site) -> Config) {
    let (before, after) = (serial_run(SETUP, &[]), serial_run(SETUP, &[STEP]));
    for (number, has_come) in MOMENTS.into_iter().enumerate() {
        let site = Site::new(SETUP);
        let (config, workspace) = (configure(&site), site.path("workspace"));
        let mut driver = Driver::start(config.clone()).unwrap();
        let id = driver.guess(STEP, &[]);
        let verified = driver.verify(id).unwrap().unwrap();
        let supervisor = Pid::from_raw(driver.supervisor_pid() as i32).unwrap();
        // The driver outlives the kill, so that the pid is not reaped and given to another process.
        let committer = thread::spawn(move || (driver.commit(verified, false).is_ok(), driver));
        while !has_come(&workspace) && !committer.is_finished() {
            thread::yield_now();
        }
        kill_process(supervisor, Signal::KILL).unwrap();
        let (was_answered, driver) = committer.join().unwrap();
        drop(driver);

        drop(Driver::start(config.clone()).unwrap());
        let state = site.edit(DESCRIBE);
        let may_be_before = number == 0 && !was_answered;
        assert!(state == after || (may_be_before && state == before), "moment {number}");
        assert_eq!(config.scratch.read_dir().unwrap().count(), 0, "moment {number}");
    }
}

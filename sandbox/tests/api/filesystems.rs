//! The places that a workspace and its scratch folder lie in when they are in a container.

use crate::fixture::{DESCRIBE, Fixture, Site, has_containers, require, serial_run};
use crate::support::Driver;

const SETUP: &str = "mkdir -p folder/sub; echo 1 > folder/sub/file; echo 2 > file; echo 3 > gone";
const PARENT: &str = "rm -r gone folder; mkdir folder; echo 4 >> file; ln file folder/link";
const CHILD: &str = "ls -R; ln -s file folder/symlink; cat file";

/// Covers a folder with an overlay of itself.
fn overlay(folder: &str) -> String {
    let options = format!("userxattr,lowerdir={folder},upperdir=layers/upper,workdir=layers/work");
    format!(
        "mkdir layers; mount -t tmpfs tmpfs layers; mkdir layers/upper layers/work
         mount -t overlay -o {options} overlay {folder}"
    )
}

fn commits_a_chain(mounts: &str) {
    require!(has_containers());
    let mut fixture = Fixture::new(SETUP, |site| {
        let mut config = site.in_place();
        site.start_in_container(&mut config, mounts);
        config
    });
    let parent = fixture.guess(PARENT, &[]);
    let child = fixture.guess(CHILD, &[parent]);
    let outputs = [parent, child].map(|id| fixture.serve(id).unwrap().text).concat();
    assert_eq!(outputs + &fixture.run(DESCRIBE).text, serial_run(SETUP, &[PARENT, CHILD]));
}

#[test]
fn as_the_root_of_a_user_namespace() {
    commits_a_chain(":");
}

#[test]
fn scratch_on_another_filesystem() {
    commits_a_chain("mount -t tmpfs tmpfs scratch");
}

#[test]
fn workspace_on_overlayfs() {
    commits_a_chain(&overlay("workspace"));
}

#[test]
fn scratch_on_overlayfs() {
    commits_a_chain(&overlay("scratch"));
}

#[test]
fn a_mount_inside_the_workspace_is_refused() {
    require!(has_containers());
    let site = Site::new(SETUP);
    let mut config = site.in_place();
    site.start_in_container(&mut config, "mount -t tmpfs tmpfs workspace/folder");
    let error = Driver::start(config).err().expect("commands could not see the mount");
    assert!(error.to_string().contains("has a mount inside"), "{error}");
}

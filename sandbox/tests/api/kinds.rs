//! A commit can turn any kind of file into any other.

use runahead_sandbox::{Config, Reason};

use crate::fixture::{DESCRIBE, Fixture, Site, require, serial_run};

/// Each command creates `$p`. `$v` tells the old version from the new.
const KINDS: [(&str, &str); 10] = [
    ("absent", ":"),
    ("file", "echo $v > $p"),
    ("program", "echo $v > $p; chmod 500 $p"),
    ("dangling link", "ln -s $v $p"),
    ("link to a file", "ln -s ../kept/file $p"),
    ("link to a directory", "ln -s ../kept $p"),
    ("empty directory", "mkdir -m 750 $p"),
    ("tree", "mkdir -p $p/sub $p/$v; echo $v > $p/file; echo $v > $p/sub/$v"),
    ("hard link", "echo $v > $p; ln $p $p-$v"),
    ("fifo", "mkfifo $p"),
];

#[test]
fn in_place() {
    require!();
    every_change(Site::in_place);
}

#[test]
fn on_a_copy() {
    require!();
    every_change(Site::copied);
}

#[test]
fn across_filesystems() {
    require!();
    let scratch = tempfile::tempdir_in("/dev/shm").unwrap();
    every_change(|site| {
        let mut config = site.in_place();
        config.scratch = scratch.path().into();
        config
    });
}

fn every_change(configure: impl Fn(&Site) -> Config) {
    let make = |number, version, script| format!("p=cases/{number} v={version}; {script}");
    for (old, make_old) in KINDS {
        let cases = (0..KINDS.len()).map(|number| make(number, "old", make_old));
        let setup = Vec::from_iter(cases).join("\n");
        let setup = format!("mkdir -p cases kept/sub; echo kept > kept/file\n{setup}");
        let mut fixture = Fixture::new(&setup, &configure);
        let mut commands = Vec::new();
        for (number, (new, make_new)) in KINDS.into_iter().enumerate() {
            let command = format!("rm -rf cases/{number}; {}", make(number, "new", make_new));
            let expected = match (old, new) {
                ("fifo", _) | (_, "fifo") => Err(Reason::SpecialFile),
                _ => Ok(String::new()),
            };
            let outcome = fixture.attempt(&command).map_err(|miss| miss.reason);
            assert_eq!(outcome, expected, "{old} to {new}");
            commands.extend(outcome.is_ok().then_some(command));
        }
        let commands = Vec::from_iter(commands.iter().map(String::as_str));
        assert_eq!(fixture.run(DESCRIBE).text, serial_run(&setup, &commands), "from {old}");
    }
}

//! Nothing that a command writes reaches the host, other than in a workspace in place.

use runahead_sandbox::{Aspect, Reason};

use crate::fixture::{DESCRIBE, Fixture, Site, assert_missed, require};
use crate::support::{Driver, bash};

const HOME: &str = "mkdir -p ../home/cache; echo host > ../home/profile; touch ../home/cache/old";

fn with_home() -> Fixture {
    Fixture::new(HOME, |site| {
        let mut config = site.copied();
        config.variables.insert("HOME".into(), site.path("home").display().to_string());
        config
    })
}

#[test]
fn the_home_folder_takes_commits_and_the_hosts_stays_as_it_was() {
    require!();
    let mut fixture = with_home();
    let describe = format!("cd ../home; {DESCRIBE}");
    let before = fixture.site.edit(&describe);
    fixture.run("echo native >> ~/profile");
    fixture.attempt("cd; echo guess >> profile; rm -r cache; mkdir cache; : > cache/new").unwrap();
    let look = "cat ~/profile; ls ~/cache";
    assert_eq!(fixture.run(look).text, "host\nnative\nguess\nnew\n");
    assert_eq!(fixture.attempt(look).unwrap(), "host\nnative\nguess\nnew\n");
    assert_eq!(fixture.site.edit(&describe), before);
}

#[test]
fn a_write_to_the_home_folder_makes_its_reader_stale() {
    require!();
    let mut fixture = with_home();
    let id = fixture.guess("cat ~/profile", &[]);
    fixture.run("echo native >> ~/profile");
    assert_missed(fixture.serve(id), Reason::Stale(Aspect::Content), "home/profile");
}

#[test]
fn a_read_only_folder_stays_so_through_a_symlink() {
    require!();
    let mut fixture = Fixture::new("mkdir ../shown; ln -s ${PWD%/*}/shown link", |site| {
        let mut config = site.in_place();
        config.read_only = vec![site.path("shown")];
        config
    });
    assert_missed(fixture.attempt("echo > link/file"), Reason::WriteOutside, "shown");
    assert!(fixture.run("echo > link/file").text.contains("Read-only file system"));
    fixture.attempt("rm link; mkdir link; echo > link/file").unwrap();
    assert_eq!(fixture.site.edit("ls ../shown link"), "../shown:\n\nlink:\nfile\n");
}

#[test]
fn a_dropped_sandbox_leaves_nothing() {
    require!();
    let site = Site::new("echo old > file");
    let mut driver = Driver::start(site.copied()).unwrap();
    driver.run("echo new > file; mkdir -m 0 closed /tmp/closed; sleep 1000 &");
    driver.guess("mkdir -m 0 other", &[]);
    driver.launch("sleep 1000", &[]);
    drop(driver);
    assert_eq!(site.edit("cat file; ls -A ../scratch"), "old\n");
}

#[test]
fn an_init_serves_many_speculations_and_is_replaced_once_it_is_killed() {
    require!();
    let site = Site::new("true");
    let mut driver = Driver::start(site.copied()).unwrap();
    let list =
        format!("grep -lsx 'PPid:.{}' /proc/[0-9]*/status | cut -d/ -f3", driver.supervisor_pid());
    let children = || {
        let (text, _) = bash("/".as_ref(), &list);
        Vec::from_iter(text.split_whitespace().map(String::from))
    };
    let mut own_pid = || {
        let id = driver.launch("echo $$", &[]);
        driver.serve(id).unwrap().text
    };
    let before = children();
    assert_ne!(own_pid(), own_pid());
    let spares = Vec::from_iter(children().into_iter().filter(|pid| !before.contains(pid)));
    let [spare] = &spares[..] else { panic!("{spares:?}") };
    let kill = format!("kill -9 {spare}; until grep -q zombie /proc/{spare}/status; do :; done");
    assert_eq!(bash("/".as_ref(), &kill), (String::new(), 0));
    own_pid();
    let after = children();
    assert!(!after.contains(spare));
    drop(driver);
    assert!(after.iter().all(|pid| !std::fs::exists(format!("/proc/{pid}")).unwrap()));
}

/// A real command's first write copies the file into the home folder's overlay, which fills holes.
#[test]
fn a_sparse_file_at_home_is_written_early_only_once_it_has_been_copied() {
    require!();
    let mut fixture = with_home();
    fixture.site.edit("truncate -s 16K ../home/profile");
    let open = ": 3<> ~/profile; stat -c %b ~/profile";
    assert_missed(fixture.attempt(open), Reason::FileBlocks, "home/profile");
    let blocks = fixture.run(open).text;
    assert_eq!(fixture.attempt(open).unwrap(), blocks);
}

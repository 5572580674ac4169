//! A write through a memory mapping need not move its file's mtime or ctime.

use runahead_sandbox::{Aspect, Reason};

use crate::fixture::{Fixture, Site, assert_missed, has_containers, require, works};
use crate::host::on_host;

/// `map.py FILE` turns the digit in a file into the next one. Given a FIFO too, it does so again
/// once it has opened that FIFO and read the one whose name ends in `-again`.
const SETUP: &str = "echo 1 > file; cat > map.py <<'END'
import mmap, sys
with open(sys.argv[1], 'r+b') as file:
    mapping = mmap.mmap(file.fileno(), 0)
mapping[0] += 1
for gate in sys.argv[2:]:
    open(gate, 'w').close()
    open(gate + '-again').read()
    mapping[0] += 1
END";

fn has_python() -> bool {
    works("python3 -c 'import mmap'")
}

/// The workspace's copy and the writes to the home folder lie on a tmpfs, as they do in Docker.
fn in_memory() -> Fixture {
    Fixture::new(&format!("{SETUP}\nmkdir ../home; cp file ../home"), |site| {
        let mut config = site.copied();
        config.variables.insert("HOME".into(), site.path("home").display().to_string());
        site.start_in_container(&mut config, "mount -t tmpfs tmpfs scratch");
        config
    })
}

#[test]
fn a_mapped_write_on_tmpfs_makes_its_reader_stale() {
    require!(has_containers(), has_python());
    let mut fixture = in_memory();
    for (file, digit) in [("file", 2), ("~/file", 2), ("~/file", 3)] {
        let read = format!("cat {file}");
        let id = fixture.guess(&read, &[]);
        fixture.run(&format!("python3 map.py {file}"));
        assert_missed(fixture.serve(id), Reason::Stale(Aspect::Content), "file");
        assert_eq!(fixture.attempt(&read).unwrap(), format!("{digit}\n"));
    }
}

#[test]
fn a_mapped_write_on_tmpfs_makes_the_reader_of_a_committed_parent_stale() {
    require!(has_containers(), has_python());
    let mut fixture = in_memory();
    let parent = fixture.guess("echo 1 > ~/new", &[]);
    let child = fixture.guess("cat ~/new", &[parent]);
    fixture.serve(parent).unwrap();
    fixture.run("python3 map.py ~/new");
    assert_missed(fixture.serve(child), Reason::Stale(Aspect::Content), "new");
}

#[test]
fn a_file_on_tmpfs_that_is_too_large_to_hash_is_not_read_early() {
    require!(has_containers());
    let mut fixture = in_memory();
    fixture.run("truncate -s 1G large");
    assert_missed(fixture.attempt("head -c 1 large"), Reason::IncompleteRecord, "large");
}

#[test]
fn a_second_write_through_another_programs_mapping_makes_its_reader_stale() {
    require!(has_python());
    let mut fixture = Fixture::in_place(&format!("{SETUP}\nmkfifo ../gate ../gate-again"));
    fixture.site.edit("python3 map.py file ../gate &> ../log & cat ../gate");
    let id = fixture.guess("cat file", &[]);
    fixture.site.edit(": > ../gate-again; until grep -q 3 file; do sleep 0.01; done");
    assert_missed(fixture.serve(id), Reason::Stale(Aspect::Content), "file");
}

/// On the host, a speculation's layer lies on a tmpfs whatever the workspace lies on.
#[test]
fn a_speculations_mapped_write_moves_the_mtime_if_a_real_one_would() {
    require!(has_python());
    let setup = format!("{SETUP}\ntouch -d 2001-01-01 file");
    let (site, serial) = (Site::new(&setup), Site::new(&setup));
    let mut driver = on_host(&site);
    // Without `-S`, Python would read /etc/passwd, which an ordinary user's speculation may not.
    driver.attempt("python3 -S map.py file").unwrap();
    serial.edit("python3 map.py file");
    let look = "cat file; find file -newermt 2002-01-01";
    assert_eq!(site.edit(look), serial.edit(look));
}

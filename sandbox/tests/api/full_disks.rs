//! A commit that does not fit changes nothing, and the call can then run natively.

use runahead_sandbox::Reason;

use crate::fixture::{DESCRIBE, Fixture, assert_missed, has_containers, require};

/// Mtimes are part of what must not change.
const STATE: &str = "find . -printf '%p %T@\\n' | sort";

fn on_small_disk(options: &str) -> Fixture {
    let mut fixture = Fixture::new("", |site| {
        let mut config = site.in_place();
        site.start_in_container(
            &mut config,
            &format!("mount -t tmpfs -o {options} small workspace"),
        );
        config
    });
    fixture.run("mkdir folder; echo old > gone; echo old > folder/edited");
    fixture
}

#[test]
fn nothing_is_half_committed() {
    require!(has_containers());
    for (options, writes) in [
        ("size=1m", "head -c 2M /dev/zero > large"),
        ("size=1m", "head -c 2M /dev/zero > passing; rm passing"),
        ("nr_inodes=12", "mkdir -p new/{1..20}"),
    ] {
        let mut fixture = on_small_disk(options);
        let look = format!("{DESCRIBE}; {STATE}");
        let before = fixture.run(&look).text;
        let outcome = fixture.attempt(&format!("rm gone; echo new > folder/edited; {writes}"));
        assert_missed(outcome, Reason::DiskFull, "");
        assert_eq!(fixture.run(&look).text, before, "{writes}");
        fixture.attempt("echo fits > folder/edited").unwrap();
    }
}

//! A survey's snapshot brings another sandbox to the same state.

use crate::fixture::{DESCRIBE, Fixture, require};
use crate::support::Driver;

const SETUP: &str = "mkdir -p folder/sub swapped kept; touch folder/sub/file swapped/x gone kept/x";

/// The tree under `deep` has paths longer than `PATH_MAX`.
const STEP: &str = "rm -r gone folder swapped; ln -s kept swapped; mkdir -m 500 folder
    echo 1 > kept/x; echo 2 > one; ln one two; mkfifo pipe; touch -d @5 old; echo 3 > /tmp/t
    mkdir deep; cd deep; for n in {1..30}; do mkdir $(printf %0200d $n); cd $_; done; echo 4 > f";

#[test]
fn a_restored_sandbox_has_the_same_files_and_mtimes() {
    require!();
    let mut fixture = Fixture::copied(SETUP);
    let copies = tempfile::tempdir().unwrap();
    fixture.survey(copies.path()).unwrap();
    assert_eq!(fixture.run(STEP).exit_code, 0);
    let survey = fixture.survey(copies.path()).unwrap();
    assert!(survey.changed.keys().any(|path| path.len() > 6000 && path.ends_with("/f")));

    let mut other = Driver::start(fixture.site.copied()).unwrap();
    other.survey(copies.path()).unwrap();
    other.restore(&survey.snapshot.unwrap()).unwrap();
    assert_eq!(other.survey(copies.path()).unwrap().changed, survey.changed);
    let look = format!("{DESCRIBE}; find . /tmp -printf '%p %T@\\n' | sort");
    assert_eq!(other.run(&look), fixture.run(&look));

    fixture.export(&fixture.site.path("exported")).unwrap();
    assert_eq!(
        fixture.site.edit(&format!("cd ../exported; {DESCRIBE}")),
        fixture.run(DESCRIBE).text
    );
}

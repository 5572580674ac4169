//! Tests of the sandbox through its public API, one file a topic.

mod aspects;
mod containment;
mod crashes;
mod filesystems;
mod fixture;
mod full_disks;
mod host;
mod kinds;
mod limits;
mod links;
mod mappings;
mod network;
mod ordering;
mod outsiders;
mod reasons;
mod snapshots;
mod stamps;
#[path = "../support/mod.rs"]
mod support;
mod timeouts;

#[test]
fn as_an_ordinary_user() {
    support::rerun_as_ordinary_user(&[]);
}

//! A differential fuzzer: whatever is guessed, and in whatever order, a sandbox must give the
//! results and leave the files that plain bash does.
//!
//! `RUNAHEAD_FUZZ_ACCEPTS` sets the length of the run, and `RUNAHEAD_FUZZ_SEED` its first seed.

mod commands;
mod episode;
#[path = "../support/mod.rs"]
mod support;
mod tally;
mod tree;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};
use std::{env, thread};

use runahead_sandbox::Validator;

use episode::Arena;
use tally::Tally;

const ACCEPTS: &str = "RUNAHEAD_FUZZ_ACCEPTS";
const SEED: &str = "RUNAHEAD_FUZZ_SEED";

const PROGRESS_EVERY: u64 = 1000;

#[test]
fn every_accept_matches_plain_bash() {
    if support::can_speculate() {
        let tally = fuzz(Validator::Traced).unwrap_or_else(|difference| panic!("{difference}"));
        println!("no false accept in {tally}");
        tally.assert_hard_enough();
    }
}

#[test]
fn call_only_fails_on_the_same_seeds() {
    if support::can_speculate() {
        let difference = fuzz(Validator::CallOnly).err().expect("a stale result is served");
        println!("call-only fails on {}", difference.lines().next().unwrap());
    }
}

#[test]
fn as_an_ordinary_user() {
    support::rerun_as_ordinary_user(&[(ACCEPTS, "300")]);
}

/// Each seed belongs to one of four arenas: in place or on a copy, on disk or in memory. They run
/// side by side, because each spends much of its time waiting for the clock to tick.
fn fuzz(validator: Validator) -> Result<Tally, String> {
    let (first_seed, accepts) = (setting(SEED, 0), setting(ACCEPTS, 300));
    let (total, failure) = (Mutex::new(Tally::default()), OnceLock::new());
    let lane = |first_seed: u64| {
        let parent = if first_seed & 2 == 0 { env::temp_dir() } else { memory_folder() };
        let mut arena = Arena::new(&parent, first_seed & 1 == 0, validator);
        for seed in (first_seed..).step_by(4) {
            let mut tally = Tally::default();
            if let Err(difference) = arena.play(seed, &mut tally) {
                let _ = failure.set(difference);
            }
            let mut total = total.lock().unwrap();
            let before = total.accepts;
            total.add(tally);
            if total.accepts / PROGRESS_EVERY > before / PROGRESS_EVERY {
                println!("seed {seed}: {total}");
            }
            if total.accepts >= accepts || failure.get().is_some() {
                break;
            }
        }
    };
    thread::scope(|scope| {
        for seed in first_seed..first_seed + 4 {
            scope.spawn(move || lane(seed));
        }
    });
    failure.into_inner().map_or(Ok(total.into_inner().unwrap()), Err)
}

/// A tmpfs has user xattrs only since Linux 6.6.
fn memory_folder() -> PathBuf {
    let takes_xattrs = tempfile::tempfile_in("/dev/shm").is_ok_and(|file| {
        rustix::fs::fsetxattr(file, "user.probe", b"", rustix::fs::XattrFlags::empty()).is_ok()
    });
    if takes_xattrs { "/dev/shm".into() } else { env::temp_dir() }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |it| it.parse().unwrap_or_else(|_| panic!("{name}: {it}")))
}

//! Measures the cost of replay and of the proxy, as ratios to those of another `runahead` binary.
//!
//! The two binaries take turns, so that a slow spell of the machine hits both alike. The arguments
//! are the other binary and a folder of logs.

use std::path::PathBuf;

use anyhow::{Result, bail};
use runahead_benches::proxy::{CONVERSATIONS, Proxy, REQUEST_KILOBYTES};
use runahead_benches::replay::{replay_with, training_and_logs};
use runahead_benches::{HEADER, medians, own_binary, quantile, read_runs, row};

fn main() -> Result<()> {
    let [_, other, folder] = &Vec::from_iter(std::env::args())[..] else {
        bail!("usage: bench-against BINARY FOLDER");
    };
    let (binaries, runs) = ([own_binary()?, PathBuf::from(other)], read_runs(folder)?);
    println!("{HEADER}");
    let cases = [("none", "1", 3000), ("default", "1", 300), ("default", "4", 300)];
    for (drafter, slots, count) in cases {
        let [training, logs] = training_and_logs(&runs, count)?;
        let training = training.path().to_string_lossy();
        let flags = ["--train", &training, "--drafter", drafter, "--actor-slots", slots];
        let ratios: [f64; 3] = medians(3, || {
            let own = replay_with(&binaries[0], logs.path(), &flags)?;
            let other = replay_with(&binaries[1], logs.path(), &flags)?;
            Ok([1, 2, 3].map(|figure| own[figure] / other[figure]))
        })?;
        for (figure, ratio) in ["wall time", "CPU time", "peak memory"].into_iter().zip(ratios) {
            let case = format!("drafter {drafter}; {slots} actor slots; {figure}");
            row("replay", &case, ratio, "ratio");
        }
    }
    let mut proxies = [Proxy::start(&binaries[0])?, Proxy::start(&binaries[1])?];
    for kilobytes in REQUEST_KILOBYTES {
        let mut added = [Vec::new(), Vec::new()];
        for turn in 0..2 * CONVERSATIONS {
            added[turn % 2].extend(proxies[turn % 2].converse(kilobytes)?);
        }
        let [own, other] = added.map(|times| quantile(times, 0.5));
        row("proxy", &format!("{kilobytes} kB request; a miss adds p50"), own / other, "ratio");
    }
    proxies.into_iter().try_for_each(|proxy| proxy.stop().map(drop))
}

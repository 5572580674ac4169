//! Measures what the proxy adds to a request that it has not foreseen, while it is guessing.

use anyhow::Result;
use runahead_benches::proxy::{CONVERSATIONS, Proxy, REQUEST_KILOBYTES};
use runahead_benches::{HEADER, own_binary, quantile, row};

fn main() -> Result<()> {
    let mut proxy = Proxy::start(&own_binary()?)?;
    println!("{HEADER}");
    for kilobytes in REQUEST_KILOBYTES {
        let added = (0..CONVERSATIONS).map(|_| proxy.converse(kilobytes));
        let added = added.collect::<Result<Vec<_>>>()?.concat();
        let case = format!("{kilobytes} kB request");
        row(&case, "a miss adds p50", quantile(added.clone(), 0.5), "ms");
        row(&case, "a miss adds p90", quantile(added, 0.9), "ms");
    }
    row("all", "sent early per miss", proxy.stop()?, "requests");
    Ok(())
}

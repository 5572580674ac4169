//! What the proxy can be asked to do. These are the flags of `runahead proxy`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use runahead_method::Method;

#[derive(clap::Args)]
pub struct Options {
    /// The base URL that the agent has now
    #[arg(long, value_name = "URL")]
    pub(crate) upstream: String,
    /// Where to listen; the agent's base URL is then http://ADDR
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = address)]
    pub(crate) listen: SocketAddr,
    /// Logs of the agent to learn from (repeatable); every client's guesses draw on them
    #[arg(long, value_name = "PATH")]
    pub(crate) train: Vec<PathBuf>,
    /// Write each conversation to this run folder; it must be new or empty
    #[arg(long, value_name = "DIR")]
    pub(crate) out: Option<PathBuf>,
    /// Never rename a call; lookahead then waits for each answer, and hides only tool time
    #[arg(long)]
    pub(crate) keep_call_ids: bool,
    #[command(flatten, next_help_heading = "Method")]
    pub(crate) method: Method,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("it must be HOST:PORT, as in 127.0.0.1:8787")
}

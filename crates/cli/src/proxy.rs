//! `runahead proxy`

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::PathBuf;

use anyhow::{Context, Error, Result};
use runahead_analysis::Setup;
use runahead_proxy::{Notice, Proxy, Upstream};
use runahead_replay::RunFolder;

use crate::flags::{between, not_negative};
use crate::text::{say, warn};
use crate::{Status, logs};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The base URL that the agent has now
    #[arg(long, value_name = "URL")]
    upstream: String,
    /// Where to listen; the agent's base URL is then http://ADDR
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8787", value_parser = address)]
    listen: SocketAddr,
    /// Logs of the agent to learn from (repeatable); every client's guesses draw on them
    #[arg(long, value_name = "PATH")]
    train: Vec<PathBuf>,
    /// Requests in flight at once for one conversation, its own included
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = between(1, 256))]
    actor_slots: usize,
    /// The most requests beyond the agent's own, per turn
    #[arg(long, value_name = "F", value_parser = not_negative)]
    max_extra_requests: Option<f64>,
    /// Write each conversation to this run folder; it must be new or empty
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("it must be HOST:PORT, as in 127.0.0.1:8787")
}

pub(crate) fn run(arguments: Arguments) -> Result<Status> {
    let Arguments { upstream, listen, train, actor_slots, max_extra_requests, out } = arguments;
    let upstream = Upstream::new(&upstream).map_err(Error::msg).context("--upstream")?;
    let training = logs::training(&train)?;
    ctrlc::set_handler(runahead_engine::interrupt)?;
    let listener =
        TcpListener::bind(listen).with_context(|| format!("cannot listen on {listen}"))?;
    let address = listener.local_addr()?;
    if !address.ip().is_loopback() {
        warn(format_args!(
            "warning: other machines can reach {address}, and their keys travel to it unencrypted"
        ));
    }
    let mut settings = Proxy::settings(actor_slots);
    settings.max_extra_requests = max_extra_requests;
    let folder =
        out.map(|out| RunFolder::create(&out, Setup::new(&settings, "proxy", "default".into())));
    let proxy = Proxy { upstream, training, settings, folder: folder.transpose()? };
    proxy.serve(listener, |notice| match notice {
        Notice::Ready => say(format_args!("Listening on http://{address}")),
        Notice::Totals(totals) => say(totals),
    })?;
    Ok(Status::Done)
}

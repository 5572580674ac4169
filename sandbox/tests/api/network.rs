//! A speculation may talk to itself, but to nobody else.

use std::net::TcpListener;

use runahead_sandbox::Reason;

use crate::fixture::{Site, assert_missed, require, works};
use crate::host::on_host;

/// Listens on a port, and prints what it then sends to itself.
fn echo_through(port: u16) -> String {
    format!(
        r#"perl -e 'socket S, 2, 1, 0; bind S, pack("SnC4x8", 2, {port}, 127, 0, 0, 1) or die;
        listen S, 1; socket C, 2, 1, 0; connect C, getsockname S; accept A, S;
        syswrite C, "hello"; close C; print <A>'"#
    )
}

fn free_port() -> u16 {
    // Ports below the range that the kernel hands out are not taken by other tests.
    let ports = (20_000 + std::process::id() as u16 % 5000..).step_by(7);
    ports.into_iter().find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

#[test]
fn a_server_of_its_own_is_served_while_its_port_is_free() {
    require!(works("perl -e 1"));
    let (site, port) = (Site::new(":"), free_port());
    let mut driver = on_host(&site);
    assert_eq!(driver.attempt(&echo_through(0)).unwrap(), "hello");
    let [first, second] = [(); 2].map(|()| driver.guess(&echo_through(port), &[]));
    assert_eq!(driver.serve(first).unwrap().text, "hello");
    let server = TcpListener::bind(("127.0.0.1", port)).unwrap();
    assert_missed(driver.serve(second), Reason::Network, &port.to_string());
    drop(server);
    let for_others = echo_through(port).replace("connect C", "exit; connect C");
    assert_missed(driver.attempt(&for_others), Reason::Network, "another program to connect");
}

#[test]
fn another_programs_server_is_never_reached_or_overlooked() {
    require!();
    let (site, server) = (Site::new(":"), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let outcome = on_host(&site).attempt(&format!("echo > /dev/tcp/127.0.0.1/{port}"));
    assert_missed(outcome, Reason::Network, &port.to_string());
    assert_missed(on_host(&site).attempt("echo > /dev/udp/127.0.0.1/53"), Reason::Network, "53");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn the_interfaces_are_the_real_ones() {
    require!(works("perl -e 1"));
    let ask = |request| {
        format!(
            r#"perl -e 'socket S, 16, 3, 0; send S, pack("LSSLLx4", 20, {request}, 0x301, 1, 0), 0;
            recv S, $answer, 32768, 0; print length $answer, " ", readlink "/proc/self/cwd"'"#
        )
    };
    let site = Site::new(":");
    let (mut driver, addresses) = (on_host(&site), ask(libc::RTM_GETADDR));
    assert_eq!(driver.attempt(&addresses).unwrap(), site.edit(&addresses));
    assert_missed(driver.attempt(&ask(libc::RTM_GETROUTE)), Reason::Network, "netlink");
}

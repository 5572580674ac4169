//! What the proxy adds to a request that it has not foreseen, while it is guessing.
//!
//! Each request goes to a loopback server directly, and then through the proxy. The proxy has
//! learned the calls and sends lookaheads, but the results are never the ones that it guesses.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Error, Result, ensure};
use runahead_benches::{HEADER, milliseconds, quantile, row};
use runahead_proxy::{Notice, Proxy, Totals, Upstream};
use runahead_trajectory::{Action, Call, Observation, Trajectory, Turn};
use serde_json::{Value, json};

const CONVERSATIONS: usize = 100;
const TURNS: usize = 4;
const LATENCY: Duration = Duration::from_millis(10);

fn main() -> Result<()> {
    let (model, listener) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    let addresses = [model.local_addr()?, listener.local_addr()?];
    thread::spawn(move || {
        model.incoming().flatten().for_each(|it| _ = thread::spawn(|| answer(it)))
    });
    let upstream = Upstream::new(&format!("http://{}", addresses[0])).map_err(Error::msg)?;
    let proxy =
        Proxy { upstream, training: training(), settings: Proxy::settings(4), folder: None };
    let proxy = thread::spawn(move || {
        let mut last = Totals::default();
        let notify = |notice| {
            if let Notice::Totals(totals) = notice {
                last = totals;
            }
        };
        proxy.serve(listener, notify).map(|()| last)
    });
    println!("{HEADER}");
    for kilobytes in [4, 40, 400] {
        let mut added = Vec::new();
        for number in 0..CONVERSATIONS {
            added.extend(converse(addresses, &format!("key-{kilobytes}-{number}"), kilobytes)?);
        }
        let case = format!("{kilobytes} kB request");
        row(&case, "a miss adds p50", quantile(added.clone(), 0.5), "ms");
        row(&case, "a miss adds p90", quantile(added, 0.9), "ms");
    }
    runahead_engine::interrupt();
    let totals = proxy.join().ok().context("the proxy panicked")??;
    ensure!(totals.served_early == 0 && totals.sent_early > 0, "these were not misses: {totals}");
    row(
        "all",
        "sent early per miss",
        totals.sent_early as f64 / totals.requests as f64,
        "requests",
    );
    Ok(())
}

fn training() -> Vec<Trajectory> {
    let result = Observation { content: "as usual".into(), exit_code: None };
    let actions = vec![Action::new(Call::new("look", json!({})), Some(result))];
    let turns = vec![Turn { actions, ..Turn::default() }; 2 * TURNS];
    let run = |task: usize| Trajectory {
        task: task.to_string(),
        turns: turns.clone(),
        ..Trajectory::default()
    };
    (0..8).map(run).collect()
}

/// The milliseconds added to each request but the first, which opens the connections. A new key
/// keeps the proxy from pausing its guesses.
fn converse(addresses: [SocketAddr; 2], key: &str, kilobytes: usize) -> Result<Vec<f64>> {
    let [direct, proxied] = addresses.map(TcpStream::connect);
    let mut connections = [BufReader::new(direct?), BufReader::new(proxied?)];
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let tool = json!({ "type": "function", "function": { "name": "look", "parameters": schema } });
    let tools = vec![tool; kilobytes.min(40)];
    let text = "    let name = \"a line of code, 50 bytes\";\n".repeat(kilobytes * 20);
    let (mut messages, mut added) =
        (vec![json!({ "role": "user", "content": "Look." })], Vec::new());
    messages.insert(0, json!({ "role": "system", "content": text }));
    for turn in 0..=TURNS {
        let body = json!({ "model": "m", "tools": tools, "messages": messages }).to_string();
        let head = format!("POST /v1/chat/completions HTTP/1.1\r\nhost: a\r\nauthorization: {key}");
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        let mut reply = Vec::new();
        let [direct, proxied] = connections.each_mut().map(|connection| {
            milliseconds(|| {
                connection.get_mut().set_nodelay(true)?;
                connection.get_mut().write_all(request.as_bytes())?;
                read_body(connection).map(|body| reply = body)
            })
        });
        added.extend((turn > 0).then_some(proxied? - direct?));
        let message = serde_json::from_slice::<Value>(&reply)?["choices"][0]["message"].take();
        let (id, content) = (&message["tool_calls"][0]["id"], format!("{key} {turn}"));
        let result = json!({ "role": "tool", "tool_call_id": id, "content": content });
        messages.extend([message, result]);
    }
    Ok(added)
}

fn answer(connection: TcpStream) -> Result<()> {
    connection.set_nodelay(true)?;
    let function = json!({ "name": "look", "arguments": "{}" });
    let calls = json!([{ "id": "call_1", "type": "function", "function": function }]);
    let message = json!({ "role": "assistant", "content": null, "tool_calls": calls });
    let body = json!({ "choices": [{ "message": message }] }).to_string();
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let mut connection = BufReader::new(connection);
    loop {
        read_body(&mut connection)?;
        thread::sleep(LATENCY);
        connection.get_mut().write_all(response.as_bytes())?;
    }
}

/// That of the next request or response, which has a length or comes in chunks.
fn read_body(from: &mut BufReader<TcpStream>) -> Result<Vec<u8>> {
    let line =
        |from: &mut BufReader<TcpStream>| from.lines().next().context("the connection is closed");
    let mut length = None;
    while let header = line(from)??
        && !header.is_empty()
    {
        length = length.or(header.strip_prefix("content-length: ").map(str::parse).transpose()?);
    }
    let mut body = Vec::new();
    if let Some(length) = length {
        from.take(length).read_to_end(&mut body)?;
        return Ok(body);
    }
    loop {
        let length = u64::from_str_radix(&line(from)??, 16)?;
        from.take(length).read_to_end(&mut body)?;
        line(from)??;
        if length == 0 {
            return Ok(body);
        }
    }
}

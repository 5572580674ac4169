//! Times what a binary's proxy adds to a request that it has not foreseen, while it is guessing.
//!
//! Each request goes to a loopback server directly, and then through the proxy. The proxy has
//! learned the calls and sends lookaheads, but the results are never the ones that it guesses.

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use runahead_trajectory::{Action, Call, Observation, Trajectory, Turn};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::milliseconds;

pub const REQUEST_KILOBYTES: [usize; 3] = [4, 40, 400];
pub const CONVERSATIONS: usize = 100;
const TURNS: usize = 4;
const LATENCY: Duration = Duration::from_millis(10);

/// This holds a running proxy, which has a mock model of its own behind it.
pub struct Proxy {
    process: Child,
    output: Lines<BufReader<ChildStdout>>,
    /// The first address is the model's, and the second is the proxy's.
    addresses: [SocketAddr; 2],
    conversations: usize,
}

impl Proxy {
    pub fn start(binary: &Path) -> Result<Self> {
        let model = TcpListener::bind("127.0.0.1:0")?;
        let logs = crate::replay::write(&[training()], 8, 1)?;
        let upstream = model.local_addr()?;
        thread::spawn(move || {
            model.incoming().flatten().for_each(|client| _ = thread::spawn(|| answer(client)))
        });
        let mut command = Command::new(binary);
        command.args(["proxy", "--listen=127.0.0.1:0", &format!("--upstream=http://{upstream}")]);
        let mut process = command.arg("--train").arg(logs.path()).stdout(Stdio::piped()).spawn()?;
        let mut output = BufReader::new(process.stdout.take().context("no stdout")?).lines();
        let address =
            output.next().context("the proxy did not start")??.replace("Listening on http://", "");
        Ok(Self { process, output, addresses: [upstream, address.parse()?], conversations: 0 })
    }

    /// Holds a conversation, and returns the milliseconds added to each request but the first, which
    /// opens the connections.
    pub fn converse(&mut self, kilobytes: usize) -> Result<Vec<f64>> {
        // A new key keeps the proxy from pausing its guesses.
        self.conversations += 1;
        converse(self.addresses, &format!("key-number-{}", self.conversations), kilobytes)
    }

    /// Returns how many requests were sent early for each of the client's. All must have been misses.
    pub fn stop(mut self) -> Result<f64> {
        kill_process(Pid::from_child(&self.process), Signal::TERM)?;
        let totals = self.output.last().context("the proxy gave no totals")??;
        self.process.wait()?;
        let counts = Vec::from_iter(totals.split(' ').skip(1).flat_map(str::parse::<f64>));
        let were_misses = matches!(counts[..], [0.0, _, sent, ..] if sent > 0.0);
        ensure!(were_misses, "these were not misses: {totals}");
        Ok(counts[2] / counts[1])
    }
}

fn training() -> Trajectory {
    let result = Observation { content: "as usual".into(), exit_code: None };
    let actions = vec![Action::new(Call::new("look", json!({})), Some(result))];
    let turns = vec![Turn { actions, ..Turn::default() }; 2 * TURNS];
    Trajectory { turns, ..Trajectory::default() }
}

fn converse(addresses: [SocketAddr; 2], key: &str, kilobytes: usize) -> Result<Vec<f64>> {
    let [direct, proxied] = addresses.map(TcpStream::connect);
    let mut connections = [BufReader::new(direct?), BufReader::new(proxied?)];
    let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
    let tool = json!({ "type": "function", "function": { "name": "look", "parameters": schema } });
    let tools = vec![tool; kilobytes.min(40)];
    let text = "    let name = \"a line of code, 50 bytes\";\n".repeat(kilobytes * 20);
    let system = json!({ "role": "system", "content": text });
    let mut messages = vec![system, json!({ "role": "user", "content": "Look." })];
    let mut added = Vec::new();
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

/// Reads the body of the next request or response, which has a length or comes in chunks.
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

//! A program that embeds the proxy learns of each call before its agent does.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use runahead_method::Method;
use runahead_proxy::{Embedded, StreamedCalls};
use runahead_wire::Call;
use serde_json::{Value, json};

const BODY: &str =
    r#"{"tools": [{"function": {}}], "messages": [{}], "input": [{}], "unheard_of": 1.50}"#;

/// One request through a new proxy. The test plays both the agent and the provider.
struct Exchange {
    proxy: Embedded,
    agent: BufReader<TcpStream>,
    provider: BufReader<TcpStream>,
    reports: Receiver<StreamedCalls>,
}

impl Exchange {
    fn start(route: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let upstream = format!("http://{}/api/v1/", listener.local_addr().unwrap());
        let (sender, reports) = channel();
        let observer = Arc::new(move |report| _ = sender.send(report));
        let proxy = Embedded::start(&upstream, &Method::default(), observer).unwrap();
        let address = proxy.base_url().strip_suffix("/api/v1").unwrap().replace("http://", "");
        let mut agent = BufReader::new(TcpStream::connect(address).unwrap());
        // An HTTP/1.0 client gets the body without any framing.
        let headers =
            format!("accept-encoding: gzip\r\nx-own: 1\r\ncontent-length: {}", BODY.len());
        write!(agent.get_mut(), "POST /api/v1{route} HTTP/1.0\r\n{headers}\r\n\r\n{BODY}").unwrap();

        let mut provider = BufReader::new(listener.accept().unwrap().0);
        let head = read_head(&mut provider);
        assert_eq!(head[0], format!("POST /api/v1{route} HTTP/1.1"));
        assert!(head.contains(&"x-own: 1".into()), "{head:?}");
        assert!(head.contains(&"accept-encoding: identity".into()), "{head:?}");
        assert_eq!(read_text(&mut provider, BODY.len()), BODY);
        provider.get_mut().write_all(b"HTTP/1.0 200 OK\r\nx-theirs: 2\r\n\r\n").unwrap();
        assert!(read_head(&mut agent).contains(&"x-theirs: 2".into()));
        Self { proxy, agent, provider, reports }
    }

    /// Has the agent receive `text`, and returns what the observer has been told by then.
    fn pass(&mut self, text: &str) -> Vec<(Vec<Call>, bool)> {
        self.provider.get_mut().write_all(text.as_bytes()).unwrap();
        assert_eq!(read_text(&mut self.agent, text.len()), text);
        self.reports.try_iter().map(|report| (report.calls, report.has_ended)).collect()
    }

    fn pass_event(&mut self, event: Value) -> Vec<(Vec<Call>, bool)> {
        self.pass(&format!("data: {event}\n\n"))
    }
}

fn read_head(from: &mut BufReader<TcpStream>) -> Vec<String> {
    from.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect()
}

fn read_text(from: &mut BufReader<TcpStream>, length: usize) -> String {
    let mut bytes = vec![0; length];
    from.read_exact(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_patch_and_a_command_are_reported_one_by_one() {
    let mut exchange = Exchange::start("/responses");
    let (patch, ls) = (Call::new("apply_patch", json!({ "input": "{}" })), Call::bash("ls"));
    let event = |kind, index, item| json!({ "type": kind, "output_index": index, "item": item });
    let custom =
        |input| json!({ "type": "custom_tool_call", "name": "apply_patch", "input": input });
    assert_eq!(exchange.pass_event(event("response.output_item.added", 0, custom(""))), []);
    let reports = exchange.pass_event(event("response.output_item.done", 0, custom("{}")));
    assert_eq!(reports, [(vec![patch.clone()], false)]);
    let function =
        json!({ "type": "function_call", "name": "bash", "arguments": ls.arguments_text() });
    let reports = exchange.pass_event(event("response.output_item.done", 1, function));
    assert_eq!(reports, [(vec![patch.clone(), ls.clone()], false)]);
    let reports = exchange.pass_event(json!({ "type": "response.completed" }));
    assert_eq!(reports, [(vec![patch, ls], true)]);
    assert_eq!(exchange.proxy.stop().sent_early, 0);
}

#[test]
fn an_answer_that_breaks_off_ends_with_the_calls_that_were_complete() {
    let mut exchange = Exchange::start("/chat/completions");
    let delta = |index, arguments| {
        let function = json!({ "name": "bash", "arguments": arguments });
        let call = json!({ "index": index, "id": format!("call_{index}"), "function": function });
        json!({ "choices": [{ "delta": { "tool_calls": [call] } }] })
    };
    let calls = vec![Call::bash("ls")];
    assert_eq!(exchange.pass_event(delta(0, r#"{"command":"ls"}"#)), [(calls.clone(), false)]);
    assert_eq!(exchange.pass_event(delta(1, r#"{"command":"#)), []);
    drop(exchange.provider);
    let last = exchange.reports.recv().unwrap();
    assert_eq!(last, StreamedCalls { answer: 0, calls, has_ended: true });
}

#[test]
fn an_unstreamed_answer_is_reported_before_its_last_byte() {
    let mut exchange = Exchange::start("/messages?beta=true");
    let start = r#"{"content": [{"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls"}}"#;
    assert_eq!(exchange.pass(start), []);
    assert_eq!(exchange.pass("]}"), [(vec![Call::bash("ls")], true)]);
}

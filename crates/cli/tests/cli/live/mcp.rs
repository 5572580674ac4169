//! A real MCP server, made with the official Python SDK.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use runahead_trajectory::Call;
use serde_json::json;

use super::server::Model;
use super::{Log, command, site_or_skip};
use crate::support::{REPOSITORY, Site, finish, logs, skip};

fn python(site: &Site) -> Option<String> {
    site.write("server.py", include_str!("mcp_server.py"));
    let python = format!("{REPOSITORY}/.venv/bin/python");
    let has_sdk =
        site.program(&python).args(["-c", "import mcp"]).status().is_ok_and(|it| it.success());
    (has_sdk || !skip("the MCP SDK is missing; run scripts/python-env")).then_some(python)
}

/// The write and the read come in one streamed turn, so the read is guessed before the write runs.
fn counts(site: &Site, address: &str) {
    site.write("policy.toml", "[gate]\nread_only_tools = ['mcp__counter__get']");
    let log = Log::of(site);
    let model = Model::start(move |it| {
        let (add, get) = ("mcp__counter__add", "mcp__counter__get");
        match it.turn() {
            0 => _ = it.call(get, json!({})),
            1 => _ = it.call(add, json!({"amount": 2})).call(get, json!({})),
            2 => {
                return it.call(add, json!({"amount": -1})).call(add, json!({"amount": "x"})).end();
            }
            _ => return it.text("Done.").end(),
        }
        log.wait_for(it.turn() + 1, r#""finish""#);
        it.end();
    });
    let mut command = command(site, &model, "--policy policy.toml");
    finish(command.args(["--mcp", &format!("counter={address}")]).env("OPENAI_API_KEY", "a-key"))
        .expect(0);
    assert_eq!(site.outputs()[..3], ["0", "added", "2"]);
    let codes = Vec::from_iter(site.actions().into_iter().map(|it| it.result.unwrap().exit_code));
    assert_eq!(codes, [None, None, None, Some(1), Some(2)]);
    assert_eq!(site.read("calls").matches("add").count(), 2);
    let reasons = Vec::from_iter(site.events("reject").into_iter().map(|it| it["reason"].clone()));
    assert!(
        reasons.contains(&json!("barrier")) && reasons.contains(&json!("overtaken")),
        "{reasons:?}"
    );
    assert_eq!(site.reused()[0], 1);
}

#[test]
fn over_stdio() {
    let site = site_or_skip!();
    let Some(python) = python(&site) else { return };
    counts(&site, &format!("'{python}' server.py"));
}

#[test]
fn over_http() {
    struct Server(std::process::Child);
    impl Drop for Server {
        fn drop(&mut self) {
            let _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }
    let site = site_or_skip!();
    let Some(python) = python(&site) else { return };
    let mut server = Server(
        site.program(&python).args(["server.py", "http"]).stdout(Stdio::piped()).spawn().unwrap(),
    );
    let url = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    counts(&site, &url);
}

#[test]
fn a_server_that_does_not_start_is_named() {
    let (site, model) = (site_or_skip!(), Model::running(&[]));
    finish(&mut command(&site, &model, "--mcp broken=false"))
        .expect(2)
        .complains("MCP server broken");
    assert!(!site.path("out").exists());
}

#[test]
fn a_hook_voids_an_early_read() {
    let site = site_or_skip!();
    let Some(python) = python(&site) else { return };
    site.write("policy.toml", "[gate]\nread_only_tools = ['*__get']");
    site.write_logs("train", 8, |task, _| {
        logs::recording(task, [Call::new("mcp__c__get", json!({}))])
    });
    let log = Log::of(&site);
    let model = Model::start(move |it| {
        log.wait_for(1, r#""finish""#);
        match it.turn() {
            0 => it.call("glob", json!({"pattern": "*"})).end(),
            1 => it.call("mcp__c__get", json!({})).end(),
            _ => it.text("Done.").end(),
        }
    });
    let mut command = command(&site, &model, "--policy policy.toml --train train --hook true");
    finish(command.args(["--mcp", &format!("c='{python}' server.py")])).expect(0);
    assert_eq!(site.events("speculate")[0]["call"]["function_name"], "mcp__c__get");
    assert!(site.events("reject").iter().any(|it| it["id"] == 1 && it["reason"] == "overtaken"));
}

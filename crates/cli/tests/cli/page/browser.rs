//! Drives headless Chromium through its DevTools protocol, over a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Site, skip, wait_until};

/// Chromium reads commands from descriptor 3, and answers on descriptor 4.
const LAUNCH: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

const FLAGS: &str = "--headless --disable-gpu --no-first-run --disable-quic --disable-sync \
    --disable-background-networking --disable-component-update --remote-debugging-pipe";

pub(super) struct Browser<'a> {
    site: &'a Site,
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    last_id: u64,
}

impl<'a> Browser<'a> {
    /// Starts a browser with a window 1,366 px wide, or skips the test if there is none.
    pub(super) fn start(site: &'a Site) -> Option<Self> {
        let works = |name: &&str| Command::new(name).arg("--version").output().is_ok();
        let Some(name) = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(works)
        else {
            skip("Chromium is not installed");
            return None;
        };
        let mut command = site.program("bash");
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.args(["-c", LAUNCH, name]).args(FLAGS.split_whitespace());
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND");
        // Chromium refuses to start its own sandbox as root.
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", site.path("profile").display()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { site, process, replies, session: None, last_id: 0 };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let target = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser.resize(1366);
        Some(browser)
    }

    pub(super) fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 768, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    /// Loads a file of the site afresh, as a shared link does. `address` may have a `#` part.
    pub(super) fn open(&mut self, address: &str) {
        for url in ["about:blank".into(), format!("file://{}", self.site.path(address).display())] {
            self.call("Page.navigate", json!({"url": url}));
            self.wait_for(&format!(
                "location.href == {url:?} && document.readyState == 'complete'"
            ));
        }
    }

    #[track_caller]
    pub(super) fn eval(&mut self, script: &str) -> Value {
        let mut reply =
            self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{script}: {reply}");
        reply["result"]["value"].take()
    }

    #[track_caller]
    pub(super) fn wait_for(&mut self, condition: &str) {
        wait_until(condition, || self.eval(condition) == true);
    }

    /// Evaluates `script` for each element that matches, which it knows as `it`.
    #[track_caller]
    pub(super) fn each(&mut self, selector: &str, script: &str) -> Value {
        self.eval(&format!("[...document.querySelectorAll({selector:?})].map((it) => {script})"))
    }

    #[track_caller]
    pub(super) fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.each(selector, "it.innerText.trim()")).unwrap()
    }

    #[track_caller]
    pub(super) fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    pub(super) fn count(&mut self, selector: &str) -> usize {
        self.each(selector, "0").as_array().unwrap().len()
    }

    /// Sets a list or a text field.
    #[track_caller]
    pub(super) fn set(&mut self, name: &str, value: &str) {
        let script = format!(
            "(it.value = {value:?}, it.dispatchEvent(new Event('input', {{bubbles: true}})), it.value)"
        );
        assert_eq!(self.each(&format!("[name={name}]"), &script), json!([value]));
    }

    /// Follows a link to another view of the page, and waits until that is drawn.
    #[track_caller]
    pub(super) fn follow(&mut self, selector: &str) {
        self.change_view(&format!("document.querySelector({selector:?}).click()"));
    }

    pub(super) fn back(&mut self) {
        self.change_view("history.back()");
    }

    pub(super) fn press(&mut self, key: &str) {
        let code = match key {
            "Tab" => 9,
            "ArrowUp" => 38,
            "ArrowRight" => 39,
            "ArrowDown" => 40,
            _ => panic!("{key} has no code here"),
        };
        for kind in ["rawKeyDown", "keyUp"] {
            let event = json!({"type": kind, "key": key, "windowsVirtualKeyCode": code});
            self.call("Input.dispatchKeyEvent", event);
        }
    }

    #[track_caller]
    fn change_view(&mut self, script: &str) {
        self.eval("window.hasMoved = false; onhashchange = () => (hasMoved = true)");
        self.eval(script);
        self.wait_for("window.hasMoved");
    }

    /// Sends a command and returns its result. An error in the page's own script fails the test.
    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{command}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            assert_ne!(reply["method"], "Runtime.exceptionThrown", "{reply}");
            if reply["id"] == self.last_id {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }
}

impl Drop for Browser<'_> {
    /// Chromium ends when its pipe is closed, which `wait` does first.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

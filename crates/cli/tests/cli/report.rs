//! `runahead report` in a real browser, its exports, and the filters of `runahead audit`.

use serde_json::Value;

use crate::support::{Site, finish, lacks_sandbox, logs, skip};

const HOSTILE: &str = "=1+1 </script><!-- <script>document.title='run'</script> <b>| `x`";

/// A replay in which steps 0 and 1 are a chain, and step 2 runs natively and makes one guess stale.
fn replayed() -> Site {
    let (site, steps) = (Site::new(), ["echo x > b", "cat b", "echo new > a", "cat a", HOSTILE]);
    site.write("start/a", "old");
    let chains = [vec![steps[0].to_owned(), steps[1].into()], vec![steps[3].into()]];
    finish(&mut site.shell_replay(&logs::shell("<i>task", &steps), 0, &chains, "")).expect(0);
    site
}

fn browser() -> Option<&'static str> {
    let works = |name: &&str| std::process::Command::new(name).arg("--version").output().is_ok();
    let found = ["chromium", "chromium-browser", "google-chrome"].into_iter().find(works);
    if found.is_none() {
        skip("Chromium is not installed");
    }
    found
}

/// The page once its script has run, without the script.
fn rendered(site: &Site, browser: &str, address: &str) -> String {
    let mut command = site.program(browser);
    command.env("PATH", std::env::var_os("PATH").unwrap());
    command.args(["--headless", "--disable-gpu", "--no-first-run", "--disable-quic", "--dump-dom"]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    command.arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // Chromium refuses to start its own sandbox as root.
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", site.path("profile").display()));
    command.arg(format!("file://{}#{address}", site.path("page.html").display()));
    let page = finish(&mut command).expect(0).stdout;
    page.split_once(r#"<script id="data""#).unwrap().0.into()
}

#[test]
fn the_page_draws_the_run_and_keeps_text_as_text() {
    let Some(browser) = browser().filter(|_| !lacks_sandbox()) else { return };
    let site = replayed();
    site.bash(".", "cp -r out '<u>other'");
    site.run("report out <u>other --out page.html").expect(0);
    let page = rendered(&site, browser, "");
    let count = |text: &str| page.matches(text).count();
    assert_eq!(count("<title>runahead: out, &lt;u&gt;other</title>"), 1);
    assert_eq!(count("Showing 6 of 6 decisions"), 1);
    assert_eq!(count("<pre>=1+1 &lt;/script&gt;&lt;!-- &lt;script&gt;"), 1);
    assert_eq!(count(r#"class="model" aria-label"#), 10);
    assert_eq!(count(r#"class="tool" aria-label"#), 5 + 3);
    assert_eq!(count(r#"class="accepted" aria-label"#), 2);
    assert_eq!(count(r#"class="read""#), 1);
    assert_eq!(count("<u>") + count("<i>"), 0);

    let page = rendered(&site, browser, "scope=all&decision=reject&text=CAT+A");
    assert!(page.contains("Showing 2 of 2 decisions"), "{page}");
    assert!(
        page.contains("<td>stale_content</td><td></td><td><pre>cat a</pre></td><td>/workspace/a")
    );
}

#[test]
fn the_trace_and_the_tables_agree_with_the_summary() {
    if lacks_sandbox() {
        return;
    }
    let site = replayed();
    site.run(
        "report out --out page.html --perfetto trace.json --markdown table.md --csv table.csv",
    )
    .expect(0);
    let (summary, trace) = (site.summary(), site.read("trace.json"));
    let trace: Value = serde_json::from_str(&trace).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let length = |lane: &str| {
        let is_it = |it: &&Value| it["args"]["name"].as_str().is_some_and(|it| it.ends_with(lane));
        let thread = &events.iter().find(is_it).unwrap()["tid"];
        let last = events.iter().rfind(|it| it["tid"] == *thread).unwrap();
        (last["ts"].as_f64().unwrap() + last["dur"].as_f64().unwrap()) / 1e6
    };
    for (lane, field) in [("serial", "serial_seconds"), ("waits", "speculative_seconds")] {
        assert!((length(lane) / summary[field].as_f64().unwrap() - 1.0).abs() < 0.1, "{lane}");
    }
    let speedup = format!("| {:.3}× |", summary["speedup"].as_f64().unwrap());
    assert!(site.read("table.md").contains(&speedup) && site.read("table.md").contains("| p95 |"));
    assert!(
        site.read("table.csv").contains(&format!(",{},", speedup.trim_matches(['|', ' ', '×'])))
    );
    site.run("report out --out out/summary.json").expect(2).complains("run folder");
    assert_eq!(site.summary(), summary);
}

#[test]
fn audit_lists_the_decisions_asked_for() {
    if lacks_sandbox() {
        return;
    }
    let site = replayed();
    let calls = |filter: &str| {
        let csv = site.run(&format!("audit out --csv {filter}")).expect(0).stdout;
        let rows = csv::Reader::from_reader(csv.as_bytes()).into_records();
        Vec::from_iter(rows.map(|row| row.unwrap()[8].to_owned()))
    };
    assert_eq!(calls("--verdict accept --task <i>task"), ["echo x > b", "cat b"]);
    assert_eq!(calls("--reason stale_content"), ["cat a"; 2]);
    assert_eq!(calls("--reason stale_content --verdict same"), ["cat a"]);
    assert_eq!(calls("--verdict false_accept"), [""; 0]);
    assert_eq!(calls("").pop().unwrap(), format!("'{HOSTILE}"));
    let markdown = site.run("audit out --markdown").expect(0).stdout;
    assert!(markdown.contains(r"&lt;b>\| \`x\` |"), "{markdown}");
    site.run("audit out --task nobody").expect(2).complains("nobody");
}

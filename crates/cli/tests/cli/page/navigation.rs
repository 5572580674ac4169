//! Finding a run, links, Back, the keyboard and narrow windows.

use serde_json::json;

use super::browser::Browser;
use crate::support::{Site, logs};

/// Replays twelve scripted runs with long names into `fast` and `slow`. The oracle's lookahead
/// helps in `fast`, except in run 7, which has prose in every turn. Only run 3 calls `rare`.
fn site() -> Site {
    let site = Site::new();
    site.write_logs("logs", 12, |_, number| {
        let tools = if number == 3 { "a b rare" } else { "a b c d" };
        let mut log = logs::routine(&format!("task{number}_{}", "long".repeat(80)), tools);
        for turn in &mut log.turns {
            (turn.prompt_tokens, turn.completion_tokens) = (Some(90), Some(10));
            turn.text = if number == 7 { "Let me see.".into() } else { String::new() };
        }
        log
    });
    site.run("replay logs --out fast --drafter oracle --actor-slots 2").expect(0);
    site.run("replay logs --out slow --drafter none").expect(0);
    site.run("report fast --out fast.html").expect(0);
    site.run("report fast slow --out both.html").expect(0);
    site
}

fn is_on_screen(page: &mut Browser<'_>, selector: &str) -> bool {
    let script =
        "it.getBoundingClientRect().top >= 0 && it.getBoundingClientRect().bottom <= innerHeight";
    page.each(selector, script)[0] == true
}

#[test]
fn the_first_screen_gives_the_gain_and_the_cost_and_nothing_overflows() {
    let site = site();
    let Some(mut page) = Browser::start(&site) else { return };
    for width in [1366, 390] {
        page.resize(width);
        page.open("both.html");
        let headline = &page.texts("#headlines dd")[1];
        assert!(headline.contains("estimated speedup against a serial run is 1.00×"), "{headline}");
        assert!(headline.contains("1.00× the tokens, 4,700 in place of 4,700"), "{headline}");
        assert!(is_on_screen(&mut page, "#headlines"));
        page.set("zoom", "16");
        page.set("scope", "all");
        let excess = "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(page.eval(excess), 0, "at {width} px");
    }
}

#[test]
fn the_worst_run_is_first_and_a_link_opens_its_own_run_in_view() {
    let site = site();
    let Some(mut page) = Browser::start(&site) else { return };
    page.open("fast.html");
    assert!(page.texts("#runs a")[0].starts_with("task7_"));
    assert!(page.text("#run-figures").starts_with("task7_"));
    assert_eq!(page.count("#runs a"), 10);
    page.each("#more-runs", "it.click()");
    assert_eq!(page.count("#runs a"), 12);
    page.set("order", "best");
    assert!(!page.texts("#runs a")[0].starts_with("task7_"));

    page.open("both.html#order=best&find=TASK3_");
    assert_eq!(page.texts("#runs td:last-child"), ["fast", "slow"]);
    page.follow("#runs tr:last-child a");
    let (figures, hash) = (page.text("#run-figures"), page.eval("location.hash"));
    assert!(figures.starts_with("task3_") && figures.contains("(slow: "), "{figures}");
    site.run("report slow fast --out reordered.html").expect(0);
    page.open(&format!("reordered.html{}", hash.as_str().unwrap()));
    assert_eq!(page.text("#run-figures"), figures);
    assert!(is_on_screen(&mut page, "#timeline") && !is_on_screen(&mut page, "h1"));

    page.open("both.html#scope=all&decision=native");
    assert!(is_on_screen(&mut page, "#matches"));
    page.open("both.html#run=3");
    assert!(page.text("#run-figures").starts_with("This page has no run called 3."));
    assert_eq!(page.count("#timeline rect"), 0);
}

#[test]
fn a_filter_counts_what_it_would_show_and_back_undoes_it() {
    let site = site();
    let Some(mut page) = Browser::start(&site) else { return };
    page.open("both.html#folder=fast");
    let options = |page: &mut Browser<'_>| page.each("[name=decision] option", "it.text");
    assert_eq!(options(&mut page), json!(["any", "accept (4)", "native (0)"]));
    page.set("decision", "native");
    assert_eq!(
        page.text("#matches"),
        "Showing 0 of 0 decisions of this run. Other runs have 47 more."
    );
    page.follow("#matches a");
    assert_eq!(page.text("#matches"), "Showing 47 of 47 decisions of every run.");
    for typed in ["r", "rar", "rare"] {
        page.set("text", typed);
    }
    assert_eq!(options(&mut page), json!(["any", "accept (1)", "native (1)"]));
    assert_eq!(page.count("#decisions tbody tr"), 1);
    for (rows, decision) in [(47, "native"), (0, "native"), (4, "")] {
        page.back();
        assert_eq!(page.count("#decisions tbody tr"), rows);
        assert_eq!(page.each("[name=decision], [name=text]", "it.value"), json!([decision, ""]));
    }
}

#[test]
fn keys_reach_every_bar_and_the_detail_ends_with_its_run() {
    let site = site();
    let Some(mut page) = Browser::start(&site) else { return };
    page.open("fast.html");
    let hint = page.text("#detail");
    page.each("[name=zoom]", "it.focus()");
    page.press("Tab");
    let mut seen = Vec::new();
    for _ in 0..page.count("#timeline rect[aria-label]") {
        seen.push(page.each("#detail", "it.textContent")[0].take());
        page.press("ArrowRight");
    }
    assert_eq!(page.each("#timeline rect[aria-label]", "it.ariaLabel"), json!(seen));
    let height =
        |page: &mut Browser<'_>| page.eval("document.activeElement.y.baseVal.value").as_f64();
    let lowest = height(&mut page);
    page.press("ArrowUp");
    assert!(height(&mut page) < lowest);
    page.press("ArrowDown");
    assert_eq!(height(&mut page), lowest);
    page.press("Tab");
    assert_eq!(page.count("#timeline :focus"), 0);

    page.each("[name=graph]", "it.focus()");
    page.press("Tab");
    assert!(page.text("#graph-detail").contains("accept"));

    assert_ne!(page.text("#detail"), hint);
    page.follow("#runs tr:nth-child(2) a");
    assert_eq!(page.texts(".detail"), [hint.clone(), hint]);
}

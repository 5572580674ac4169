//! `demo`

use crate::support::{Site, lacks_sandbox};

#[test]
fn it_shows_each_lever_with_real_commands() {
    if lacks_sandbox() {
        return;
    }
    let site = Site::new();
    let shown = site.run("demo --out out").expect(0).stdout;
    for words in
        ["scripted", "accept        sh check.sh", "lookahead", "stale_content", "macro step"]
    {
        assert!(shown.contains(words), "{words} is not in {shown}");
    }
    assert!(site.outputs().contains(&"all stocked\n".into()));
    assert_eq!([&site.summary()["calls_reused"], &site.summary()["false_accepts"]], [6, 0]);
    site.run("audit out").expect(0);
    site.run("audit out/macro").expect(0);
}

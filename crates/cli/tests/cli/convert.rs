//! `runahead convert`

use runahead_trajectory::{find_files, read_file};

use crate::support::{REPOSITORY, Site, logs};

#[test]
fn every_format_reads_back_to_the_same_runs() {
    let site = Site::new();
    let fixtures = format!("{REPOSITORY}/crates/trajectory/tests/fixtures");
    std::os::unix::fs::symlink(fixtures, site.path("logs")).unwrap();
    site.run("convert logs --out out").expect(0);
    let runs = |folder| {
        let files = find_files(&site.path(folder)).unwrap();
        Vec::from_iter(files.iter().flat_map(|file| read_file(file).unwrap()))
    };
    let (before, after) = (runs("logs"), runs("out"));
    assert_eq!([before.len(), after.len()], [site.list("out").len(); 2]);
    before.iter().for_each(|run| assert!(after.contains(run), "{run:#?}"));
}

#[test]
fn nothing_is_overwritten_and_no_key_is_kept() {
    let (site, mut log) = (Site::new(), logs::shell("../task", &["ls"]));
    log.shell.variables.insert("API_KEY".into(), "hunter2".into());
    site.write_log("logs/a.json", &log);
    site.write_log("logs/copy.json", &log);
    site.write("logs/bad.json", "[");
    site.run("convert logs/bad.json --out out").expect(2).complains("no usable run");
    assert!(!site.path("out").exists());
    site.run("convert logs --out out").expect(1).complains("bad.json");
    site.run("convert logs --out out").expect(2).complains("not empty");
    assert_eq!(site.list("out").len(), 2);
    assert!(!site.read(&format!("out/{}", site.list("out")[0])).contains("hunter2"));
}

//! Finds the durations that a test runner, a build or `time` printed about itself.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// Each pattern matches whole lines, and captures only durations and the padding that depends on
/// them.
const REPORTS: [&str; 10] = [
    // unittest
    r"Ran \d+ tests? in ([\d.]+)s",
    // pytest
    concat!(
        r"(=+ )?(?:no tests ran|(?:\d+ (?:x?passed|x?failed|skipped|deselected|warnings?|errors?",
        r"|rerun|subtests passed|tests? collected)(?:, )?)+)",
        r" in ([\d.]+(?:s| seconds)(?: \([\d:]+\))?)( =+)?",
    ),
    r"([\d.]+)s (?:setup|call|teardown) +\S+::.+",
    // sympy
    r"(=* ?)tests finished: \d+ passed,[a-z\d, ]* in ([\d.]+) seconds( ?=*)",
    // cargo
    r"test result: \w+\. \d+ passed;.* finished in ([\d.]+)s",
    r" +Finished .+ target\(s\) in ((?:\d+m )?[\d.]+)s",
    // go test
    r"(?:ok  |FAIL)\t\S+\t([\d.]+)s(?:\t.*)?",
    r" *--- (?:PASS|FAIL|SKIP): \S+ \(([\d.]+)s\)",
    // `time` in the shell, and GNU `time`
    r"real[\t ]([\dm.,]+)s?\nuser[\t ]([\dm.,]+)s?\nsys[\t ]([\dm.,]+)s?",
    r"([\d.]+)user ([\d.]+)system ([\d:.]+)elapsed ([\d?]+)%CPU .*",
];

static PATTERNS: LazyLock<[Regex; REPORTS.len()]> = LazyLock::new(|| {
    REPORTS.map(|report| Regex::new(&format!("(?mR)^{report}$")).expect("a valid pattern"))
});

/// Yields the reports in an output that hold a duration.
pub(crate) fn lines_with_durations(output: &str) -> impl Iterator<Item = &str> {
    PATTERNS.iter().flat_map(|pattern| pattern.find_iter(output)).map(|report| report.as_str())
}

pub(super) fn find(output: &str) -> Vec<Range<usize>> {
    let reports = PATTERNS.iter().flat_map(|pattern| pattern.captures_iter(output));
    let durations = reports.flat_map(|report| Vec::from_iter(report.iter().skip(1).flatten()));
    durations.map(|duration| duration.range()).collect()
}

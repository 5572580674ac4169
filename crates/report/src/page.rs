//! Renders the report as one HTML file, which includes its own script, style and data.

use minijinja::{Environment, Value, context};

use crate::figures::{charts, headline};
use crate::{Explorer, Replayed, figures};

const SCRIPT: &str = concat!(
    include_str!("../page/data.js"),
    include_str!("../page/address.js"),
    include_str!("../page/keyboard.js"),
    include_str!("../page/runs.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/turns.js"),
    include_str!("../page/graph.js"),
    include_str!("../page/decisions.js"),
    include_str!("../page/main.js"),
);

pub fn page(replays: &[Replayed], explorer: &Explorer) -> String {
    let caveats = replays.iter().flat_map(|Replayed { name, summary, fault, .. }| {
        let caveats = summary.caveats().into_iter().map(move |caveat| format!("{name}: {caveat}"));
        fault.clone().into_iter().chain(caveats)
    });
    // Every value that is not marked as markup is escaped, since the template's name ends in .html.
    let markup = Value::from_safe_string;
    let values = context! {
        names => Vec::from_iter(replays.iter().map(|replay| &replay.name)),
        headlines => Vec::from_iter(replays.iter().map(|replay| headline(&replay.summary))),
        has_estimate => replays.iter().any(|replay| replay.summary.setup.estimate),
        tables => figures(replays),
        charts => charts(replays).map(|chart| markup(chart.to_svg())),
        caveats => Vec::from_iter(caveats),
        style => markup(include_str!("../page/style.css").into()),
        data => markup(explorer.to_json()),
        script => markup(SCRIPT.into()),
    };
    Environment::new()
        .render_named_str("page.html", include_str!("../page/page.html"), values)
        .expect("the template fits its values")
}

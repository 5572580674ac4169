//! Makes the files of an experiment's results: a full table, a short one in LaTeX, and charts.

use runahead_report::to_latex;
use runahead_runlog::Table;

use crate::Plan;
use crate::chart::chart;
use crate::repeats::{Repeats, Spread};
use crate::short_table::short_table;
use crate::table::{Finished, add_column, table};

/// Returns the name and the text of each file, for the experiment called `name`.
pub(crate) fn files(name: &str, plan: &Plan, finished: &[Finished]) -> Vec<(String, String)> {
    let table = table(&plan.axes, finished);
    let cases = Repeats::of_each_case(finished, &table);
    let tables = [
        (format!("{name}.csv"), with_spread(table.clone(), &cases).to_csv()),
        (format!("{name}.tex"), to_latex(&short_table(&cases, &plan.axes, &plan.charts.y))),
    ];
    let svg = |y: &String| {
        (format!("{name}-{}.svg", y.replace('_', "-")), chart(&cases, &plan.charts.x, y).to_svg())
    };
    tables.into_iter().chain(plan.charts.y.iter().map(svg)).collect()
}

/// Adds the spread of a case's speedup to the row of each of its repeats, if any case has several.
fn with_spread(mut table: Table, cases: &[Repeats]) -> Table {
    if cases.iter().all(|case| case.finished.len() == 1) {
        return table;
    }
    let case_of_each_row = || cases.iter().flat_map(|case| case.finished.iter().map(move |_| case));
    let counts = case_of_each_row().map(|case| Some(case.finished.len().to_string()));
    add_column(&mut table, "repeats", counts);
    let mut add = |name: &str, part: fn(Spread) -> Option<f64>| {
        let cell = |case: &Repeats| Some(format!("{:.3}", part(case.spread("speedup")?)?));
        add_column(&mut table, name, case_of_each_row().map(cell));
    };
    add("speedup_mean", |spread| Some(spread.mean));
    add("speedup_sd", |spread| spread.deviation);
    add("speedup_min", |spread| Some(spread.least));
    add("speedup_max", |spread| Some(spread.most));
    table
}

//! Builds the table and the charts of an experiment's finished cases.

use itertools::Itertools;
use runahead_report::{Chart, Point, Replayed, replay_table};
use runahead_runlog::Table;

use crate::{Case, Origin, Plan};

/// This holds a finished case and the figures from its run folder.
pub(crate) struct Finished<'a> {
    pub(crate) case: &'a Case,
    pub(crate) replayed: Replayed,
    pub(crate) verify_ms: Option<f64>,
    /// There is one origin for each kind of machine that ran a shard.
    pub(crate) origins: Vec<Origin>,
    pub(crate) flags: String,
}

impl Finished<'_> {
    fn origin(&self, part: fn(&Origin) -> &String) -> String {
        self.origins.iter().map(part).unique().join("; ")
    }
}

/// Returns a row for each case. An axis that is named after a setting shares that setting's column.
pub(crate) fn table(axes: &[String], cases: &[Finished]) -> Table {
    let mut table = replay_table(cases.iter().map(|case| &case.replayed));
    let mut add = |name: &str, cell: &dyn Fn(&Finished) -> Option<String>| {
        if !table.header.iter().any(|column| column == name) {
            table.header.push(name.into());
            let rows = table.rows.iter_mut().zip(cases);
            rows.for_each(|(row, case)| row.push(cell(case).unwrap_or_default()));
        }
    };
    add("verify_ms", &|row| row.verify_ms.map(|ms| format!("{ms:.3}")));
    add("latency_fit", &|row| row.replayed.summary.setup.latency_fit.clone());
    add("commit", &|row| Some(row.origin(|origin| &origin.commit)));
    add("date", &|row| Some(row.origin(|origin| &origin.date)));
    add("machine", &|row| Some(row.origin(|origin| &origin.machine)));
    add("flags", &|row| Some(row.flags.clone()));
    for axis in axes {
        add(axis, &|row| row.case.value_on(axis).map(String::from));
    }
    table
}

pub(crate) struct Results<'a> {
    plan: &'a Plan,
    cases: &'a [Finished<'a>],
    table: Table,
}

impl<'a> Results<'a> {
    pub(crate) fn new(plan: &'a Plan, cases: &'a [Finished<'a>]) -> Self {
        Self { plan, cases, table: table(&plan.axes, cases) }
    }

    /// Returns the name and the text of each file, for the experiment called `name`.
    pub(crate) fn files(&self, name: &str) -> Vec<(String, String)> {
        let svg =
            |y: &String| (format!("{name}-{}.svg", y.replace('_', "-")), self.chart(y).to_svg());
        let csv = (format!("{name}.csv"), self.table.to_csv());
        [csv].into_iter().chain(self.plan.charts.y.iter().map(svg)).collect()
    }

    /// Charts the column `y`, with lines if every x is a number and with bars otherwise. Each
    /// combination of the other axes is a series.
    fn chart(&self, y: &str) -> Chart {
        let (x, rows) = (&self.plan.charts.x[..], 0..self.cases.len());
        let x_of = |row: usize| self.cases[row].case.value_on(x).unwrap_or(self.cell(row, x));
        let are_numbers = rows.clone().all(|row| number(x_of(row)).is_some());
        let mut chart = Chart::new(&x.replace('_', " "), &self.y_label(y), self.notes());
        for row in rows {
            let Some(height) = number(self.cell(row, y)) else { continue };
            let coordinates = self.cases[row].case.coordinates.iter();
            let others = coordinates.filter(|(axis, _)| axis != x && x != "case");
            let name = others.map(|(axis, value)| label(axis, value)).join(", ");
            let (name, place) = match number(x_of(row)).filter(|_| are_numbers) {
                Some(place) => (self.marked(row, &name), place),
                None => (name, chart.category(&self.marked(row, x_of(row)))),
            };
            let [low, high] =
                ["low", "high"].map(|end| number(self.cell(row, &format!("{y}_{end}"))));
            let interval = low.zip(high).map(Into::into);
            chart.add(&name, Point { x: place, y: height, interval });
        }
        chart
    }

    fn cell(&self, row: usize, column: &str) -> &str {
        let column = self.table.header.iter().position(|name| name == column);
        column.map_or("", |column| &self.table.rows[row][column])
    }

    /// Adds a case's fidelity to a name, unless it is `exact` or the name has it already.
    fn marked(&self, row: usize, name: &str) -> String {
        match self.cell(row, "fidelity") {
            level if level == "exact" || name.contains(level) => name.into(),
            level => format!("{name} ({level})"),
        }
    }

    fn y_label(&self, y: &str) -> String {
        let is_estimate = self.cases.iter().any(|case| case.replayed.summary.is_estimated());
        y.replace('_', " ") + if is_estimate { " (estimate: no tool ran)" } else { "" }
    }

    fn notes(&self) -> Vec<String> {
        let is_exact = (0..self.cases.len()).all(|row| self.cell(row, "fidelity") == "exact");
        let fidelity = format!("fidelity exact{}", if is_exact { "" } else { ", unless marked" });
        let fits = self.cases.iter().flat_map(|case| &case.replayed.summary.setup.latency_fit);
        let fits = fits.map(|fit| format!("recorded latency: {fit}"));
        let origins = self.cases.iter().flat_map(|case| &case.origins).map(Origin::caption);
        [fidelity].into_iter().chain(fits).chain(origins).unique().collect()
    }
}

/// Labels a value for the legend. A number gets its axis's name, since alone it would say nothing.
fn label(axis: &str, value: &str) -> String {
    match number(value) {
        Some(_) => format!("{} {value}", axis.replace('_', " ")),
        None => value.into(),
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

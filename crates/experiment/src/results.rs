//! The table and the charts of an experiment's finished cases.

use std::path::Path;

use runahead_report::{Chart, Point, Replayed, replay_table};
use runahead_runlog::Table;
use runahead_runlog::{Recount, recount};
use runahead_runtime::Failure;

use crate::verification::Verifications;
use crate::{Case, Origin, Plan};

/// A case and what its run folder holds.
pub(crate) struct Finished<'a> {
    case: &'a Case,
    pub(crate) replayed: Replayed,
    verify_ms: Option<f64>,
    /// One for each kind of machine that had a shard.
    pub(crate) origins: Vec<Origin>,
    pub(crate) flags: String,
}

impl<'a> Finished<'a> {
    pub(crate) fn read(case: &'a Case, folder: &Path) -> Result<Self, Failure> {
        let mut verifications = Verifications::default();
        let Recount { summary, rows, fault } = recount(folder, |line| verifications.add(line))?;
        Ok(Self {
            case,
            verify_ms: verifications.median_ms().filter(|_| !summary.setup.estimate),
            replayed: Replayed { name: case.name(), summary, rows, fault },
            origins: Vec::new(),
            flags: String::new(),
        })
    }

    fn origin(&self, part: fn(&Origin) -> &String) -> String {
        distinct(self.origins.iter().map(|it| part(it).clone())).join("; ")
    }
}

/// An axis that is named after a setting has that setting's column.
pub(crate) fn table(axes: &[String], cases: &[Finished]) -> Table {
    let mut table = replay_table(cases.iter().map(|it| &it.replayed));
    let mut add = |name: &str, cell: &dyn Fn(&Finished) -> Option<String>| {
        if !table.header.iter().any(|it| it == name) {
            table.header.push(name.into());
            let rows = table.rows.iter_mut().zip(cases);
            rows.for_each(|(row, case)| row.push(cell(case).unwrap_or_default()));
        }
    };
    add("verify_ms", &|it| it.verify_ms.map(|ms| format!("{ms:.3}")));
    add("latency_fit", &|it| it.replayed.summary.setup.latency_fit.clone());
    add("commit", &|it| Some(it.origin(|it| &it.commit)));
    add("date", &|it| Some(it.origin(|it| &it.date)));
    add("machine", &|it| Some(it.origin(|it| &it.machine)));
    add("flags", &|it| Some(it.flags.clone()));
    for axis in axes {
        add(axis, &|it| it.case.value_on(axis).map(String::from));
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

    /// The name and the text of each file, for the experiment called `name`.
    pub(crate) fn files(&self, name: &str) -> Vec<(String, String)> {
        let svg =
            |y: &String| (format!("{name}-{}.svg", y.replace('_', "-")), self.chart(y).to_svg());
        let csv = (format!("{name}.csv"), self.table.to_csv());
        [csv].into_iter().chain(self.plan.charts.y.iter().map(svg)).collect()
    }

    /// Lines where every x is a number, and else bars. The other axes tell the series apart.
    fn chart(&self, y: &str) -> Chart {
        let (x, rows) = (&self.plan.charts.x[..], 0..self.cases.len());
        let x_of = |row: usize| self.cases[row].case.value_on(x).unwrap_or(self.cell(row, x));
        let are_numbers = rows.clone().all(|row| number(x_of(row)).is_some());
        let mut chart = Chart {
            x_label: x.replace('_', " "),
            y_label: self.y_label(y),
            notes: self.notes(),
            ..Chart::default()
        };
        for row in rows {
            let Some(height) = number(self.cell(row, y)) else { continue };
            let others = self.cases[row].case.place.iter().filter(|it| it.0 != x && x != "case");
            let name = Vec::from_iter(others.map(|(axis, value)| label(axis, value))).join(", ");
            let (name, place) = match number(x_of(row)).filter(|_| are_numbers) {
                Some(place) => (self.marked(row, &name), place),
                None => (name, chart.category(&self.marked(row, x_of(row)))),
            };
            let [low, high] =
                ["low", "high"].map(|end| number(self.cell(row, &format!("{y}_{end}"))));
            chart
                .add(&name, Point { x: place, y: height, interval: low.zip(high).map(Into::into) });
        }
        chart
    }

    fn cell(&self, row: usize, column: &str) -> &str {
        let column = self.table.header.iter().position(|it| it == column);
        column.map_or("", |column| &self.table.rows[row][column])
    }

    fn marked(&self, row: usize, name: &str) -> String {
        match self.cell(row, "fidelity") {
            level if level == "exact" || name.contains(level) => name.into(),
            level => format!("{name} ({level})"),
        }
    }

    fn y_label(&self, y: &str) -> String {
        let is_estimate = self.cases.iter().any(|it| it.replayed.summary.is_estimated());
        format!(
            "{}{}",
            y.replace('_', " "),
            if is_estimate { " (estimate: no tool ran)" } else { "" }
        )
    }

    fn notes(&self) -> Vec<String> {
        let is_exact = (0..self.cases.len()).all(|row| self.cell(row, "fidelity") == "exact");
        let fidelity = format!("fidelity exact{}", if is_exact { "" } else { ", unless marked" });
        let fits = self.cases.iter().flat_map(|it| &it.replayed.summary.setup.latency_fit);
        let fits = fits.map(|fit| format!("recorded latency: {fit}"));
        let origins = self.cases.iter().flat_map(|it| &it.origins).map(Origin::caption);
        distinct([fidelity].into_iter().chain(fits).chain(origins))
    }
}

/// A bare number would say nothing in a legend.
fn label(axis: &str, value: &str) -> String {
    match number(value) {
        Some(_) => format!("{} {value}", axis.replace('_', " ")),
        None => value.into(),
    }
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|it: &f64| it.is_finite())
}

fn distinct(texts: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    texts.filter(|it| seen.insert(it.clone())).collect()
}

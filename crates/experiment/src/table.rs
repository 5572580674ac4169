//! Builds the table of an experiment's results, which has a row for each finished replay.

use itertools::Itertools;
use runahead_report::{Replayed, replay_table};
use runahead_runlog::Table;

use crate::{Case, Origin};

/// This holds a finished case, or one repeat of it, and the figures from its run folder.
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

/// An axis that is named after a setting shares that setting's column.
pub(crate) fn table(axes: &[String], cases: &[Finished]) -> Table {
    let mut table = replay_table(cases.iter().map(|case| &case.replayed));
    let mut add = |name: &str, cell: &dyn Fn(&Finished) -> Option<String>| {
        add_column(&mut table, name, cases.iter().map(cell));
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
    add("seed", &|row| Some(row.replayed.summary.setup.seed.to_string()));
    table
}

/// Adds a column, unless the table has one of that name.
pub(crate) fn add_column(
    table: &mut Table,
    name: &str,
    cells: impl Iterator<Item = Option<String>>,
) {
    if !table.header.iter().any(|column| column == name) {
        table.header.push(name.into());
        table.rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell.unwrap_or_default()));
    }
}

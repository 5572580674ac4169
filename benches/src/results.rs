//! Writes a benchmark's figures as CSV and SVG, with the commit and machine that they come from.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use runahead_experiment::Origin;
use runahead_report::{Chart, Point};
use runahead_runlog::Table;

use crate::HEADER;

pub struct Results {
    name: &'static str,
    origin: Origin,
    versions: String,
    table: Table,
    charts: BTreeMap<&'static str, Chart>,
}

impl Results {
    /// `baselines` are the programs that runahead is compared with. Their versions are recorded.
    pub fn new(name: &'static str, baselines: &[&str]) -> Result<Self> {
        let version = |program: &&str| {
            let output = Command::new(program).arg("--version").output();
            let output = output.with_context(|| program.to_string())?;
            Ok(String::from_utf8(output.stdout)?.lines().take(1).collect())
        };
        let versions = baselines.iter().map(version).collect::<Result<Vec<String>>>()?.join("; ");
        let header = HEADER.split(',').chain(["commit", "date", "machine", "versions"]);
        let table = Table::new(&Vec::from_iter(header));
        let origin = Origin::here(env!("CARGO_MANIFEST_DIR").as_ref());
        Ok(Self { name, origin, versions, table, charts: BTreeMap::new() })
    }

    /// Adds a row to the table, and prints it.
    pub fn row(&mut self, benchmark: &str, case: &str, value: f64, unit: &str) {
        crate::row(benchmark, case, value, unit);
        let Self { origin: Origin { commit, date, machine }, versions, .. } = self;
        let value = format!("{value:.3}");
        let cells: [&str; 8] = [benchmark, case, &value, unit, commit, date, machine, versions];
        self.table.rows.push(cells.map(String::from).into());
    }

    pub fn bar(&mut self, chart: &'static str, label: &str, category: &str, series: &str, y: f64) {
        let new = Chart::new("", label, vec![self.origin.caption()]);
        let chart = self.charts.entry(chart).or_insert(new);
        let x = chart.category(category);
        chart.add(series, Point { x, y, interval: None });
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let charts =
            self.charts.iter().map(|(name, chart)| (format!("-{name}.svg"), chart.to_svg()));
        charts.chain([(".csv".into(), self.table.to_csv())]).try_for_each(|(end, text)| {
            let path = folder.join(format!("{}{end}", self.name));
            std::fs::write(&path, text).with_context(|| path.display().to_string())
        })
    }
}

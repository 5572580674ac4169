//! What the user allows to run, and to run early.

use std::path::Path;

use anyhow::{Result, ensure};
use runahead_live::Rules;
use runahead_sandbox::{Config, Limits};
use serde::Deserialize;

use crate::text;

/// The file of `--policy`. An unknown key is an error, so that a typing mistake cannot lift a bar.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Policy {
    format: Option<u32>,
    pub(crate) barred: Barred,
    pub(crate) limits: Limits,
    pub(crate) gate: Rules,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Barred {
    pub(crate) tools: Vec<String>,
    programs: Vec<String>,
    paths: Vec<String>,
}

impl Policy {
    pub(crate) fn read(path: Option<&Path>) -> Result<Self> {
        let parse = |text: &str| {
            let policy: Self = toml::from_str(text)?;
            ensure!(policy.format.is_none_or(|it| it == 1), "this runahead reads only format 1");
            let seconds = policy.limits.seconds;
            ensure!(
                seconds > 0.0 && seconds.is_finite(),
                "limits.seconds must be a number above 0"
            );
            let (Barred { programs, paths, .. }, gate) = (&policy.barred, &policy.gate);
            for glob in
                [programs, paths, &gate.deny_tools, &gate.read_only_tools].into_iter().flatten()
            {
                globset::Glob::new(glob)?;
            }
            Ok(policy)
        };
        path.map_or(Ok(Self::default()), |path| text::read(path, parse))
    }

    pub(crate) fn apply(&self, sandbox: &mut Config) {
        sandbox.limits = self.limits;
        sandbox.barred_programs.clone_from(&self.barred.programs);
        sandbox.barred_paths.clone_from(&self.barred.paths);
    }
}

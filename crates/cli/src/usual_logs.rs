//! Offers the logs that Claude Code and Codex keep, to a user who names none.

use std::env;
use std::io::{IsTerminal, stderr, stdin};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::text::{quoted, warn};

/// Each agent has a variable that moves its folder, the folder's usual place in the home folder,
/// and a folder of logs within.
const FOLDERS: [(&str, &str, &str); 3] = [
    ("CLAUDE_CONFIG_DIR", ".claude", "projects"),
    ("CODEX_HOME", ".codex", "sessions"),
    ("CODEX_HOME", ".codex", "archived_sessions"),
];

/// Returns the folders if the user agrees to have them read. Where nobody can be asked, the error
/// gives the command that reads them.
pub(crate) fn offer() -> Result<Vec<PathBuf>> {
    let folders = FOLDERS.iter().filter_map(|(variable, usual, logs)| {
        let moved = env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
        Some(moved.or_else(|| Some(env::home_dir()?.join(usual)))?.join(logs))
    });
    let folders = Vec::from_iter(folders.filter(|folder| folder.is_dir()));
    ensure!(
        !folders.is_empty(),
        "no PATH was given, and neither ~/.claude/projects nor ~/.codex/sessions exists"
    );
    let list = folders.iter().map(|folder| quoted(folder)).join(" ");
    if stdin().is_terminal() && stderr().is_terminal() {
        warn(format!("Read the logs in {list}? Nothing runs, and nothing is sent. [Y/n]"));
        let answer = stdin().lines().next().transpose()?;
        if answer
            .is_some_and(|answer| ["", "y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
        {
            return Ok(folders);
        }
    }
    bail!("no PATH was given. To read your agents' own logs:\n  runahead headroom {list}")
}

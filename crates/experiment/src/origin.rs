//! Records with which code, when and on what machine a figure was measured.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// The commit ends in `-dirty` if tracked files had changed, and is empty outside a checkout.
    pub commit: String,
    pub date: String,
    pub machine: String,
}

impl Origin {
    /// Returns today's date, this machine, and the commit of the checkout that holds `folder`.
    pub fn here(folder: &Path) -> Self {
        let git = |arguments: &str| {
            let output =
                Command::new("git").args(arguments.split(' ')).current_dir(folder).output();
            let stdout = output.map(|output| output.stdout).unwrap_or_default();
            String::from_utf8_lossy(&stdout).trim().to_owned()
        };
        let commit = git("rev-parse --short=10 --verify --quiet HEAD");
        // Changes in results/ are ignored, or one experiment would make the next one's commit
        // dirty.
        let changes =
            git("--no-optional-locks status --short --untracked-files=no -- :/ :!/results");
        Self {
            commit: if changes.is_empty() { commit } else { commit + "-dirty" },
            date: jiff::Timestamp::now().strftime("%F").to_string(),
            machine: machine(),
        }
    }

    pub fn caption(&self) -> String {
        let Self { commit, date, machine } = self;
        format!("{commit} {date}, {machine}").trim_start().into()
    }
}

fn machine() -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let processors = read("/proc/cpuinfo");
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    format!("{cores} × {model}, Linux {}", read("/proc/sys/kernel/osrelease").trim())
}

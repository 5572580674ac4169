//! Where the run folder of a live agent goes.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// For a command without `--out`.
pub(crate) fn new_folder() -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let state = state
        .or_else(|| Some(std::env::home_dir()?.join(".local/state")))
        .context("name an --out")?;
    let time = jiff::Zoned::now().strftime("%Y%m%d-%H%M%S").to_string();
    Ok(state.join(format!("runahead/{time}-{}", std::process::id())))
}

/// `workspace` is canonical.
pub(crate) fn check_outside(out: &Path, workspace: &Path) -> Result<()> {
    let out = std::path::absolute(out)?;
    let is_inside = out
        .ancestors()
        .find_map(|it| it.canonicalize().ok())
        .is_some_and(|it| it.starts_with(workspace));
    ensure!(
        !is_inside,
        "{}: the agent would see its own log; name an --out outside the workspace",
        out.display()
    );
    Ok(())
}

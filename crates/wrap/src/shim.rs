//! Writes the script that leads an agent's commands to `runahead sh`.
//!
//! The script first gives the variables that were set for the agent their old values, so that no
//! command sees them. If runahead cannot be started, the command runs as it would have.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use runahead_runlog::state_folder;
use runahead_runtime::Failure;
use tempfile::TempDir;

use crate::agent::Entry;

/// The script is removed when this is dropped.
pub(crate) struct Shim {
    pub(crate) variable: &'static str,
    pub(crate) path: PathBuf,
    _folder: TempDir,
}

impl Shim {
    /// `changed` names the other variables that are set for the agent alone.
    pub(crate) fn write(entry: Entry, changed: &[&str]) -> Result<Self, Failure> {
        let runahead = quoted(env::current_exe().map_err(Failure::new)?)?;
        let (variable, name, script) = match entry {
            Entry::Shell(variable) => {
                let given = [variable, "SHELL"].into_iter().filter_map(env::var_os);
                let shell =
                    given.map(PathBuf::from).find(|shell| shell.is_file()).map_or_else(bash, Ok)?;
                // Claude Code passes its shell on as `SHELL`.
                let restore = restore(&[changed, &["SHELL", variable]].concat())?;
                let script = as_shell(&bash()?, &quoted(&shell)?, &runahead, &restore);
                // An agent tells the kind of shell from its name.
                (variable, shell.file_name().unwrap_or_default().to_owned(), script)
            }
            Entry::BashEnv => {
                let restore = restore(&[changed, &["BASH_ENV"]].concat())?;
                ("BASH_ENV", "start.bash".into(), as_start_file(&runahead, &restore))
            }
        };
        // /tmp may not allow programs to run.
        let parent = state_folder().ok_or(Failure::new("there is no home folder"))?;
        fs::create_dir_all(&parent).map_err(Failure::at(&parent))?;
        let folder = TempDir::with_prefix_in("shim-", &parent).map_err(Failure::at(&parent))?;
        let path = folder.path().join(name);
        let written = fs::write(&path, script);
        written
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o700)))
            .map_err(Failure::at(&path))?;
        Ok(Self { variable, path, _folder: folder })
    }
}

/// With `-p`, this script's own bash reads no start-up file.
fn as_shell(bash: &Path, shell: &str, runahead: &str, restore: &str) -> String {
    format!(
        r#"#!{} -p
{restore}
if (($# == 2)) && [[ ($1 == -c || $1 == -lc) && -x {runahead} ]]; then
    exec {runahead} sh --shell {shell} "$@"
fi
exec {shell} "$@"
"#,
        bash.display()
    )
}

/// The script leaves the variables in place for an agent that is itself a bash script, and for the
/// wrapper in which Codex starts a second bash.
fn as_start_file(runahead: &str, restore: &str) -> String {
    format!(
        r#"[[ -z ${{BASH_EXECUTION_STRING-}} || $BASH_EXECUTION_STRING == __CODEX_SNAPSHOT* ]] && return
{restore}
if [[ $- == hBc && $# == 0 && ${{0##*/}} == bash && -x {runahead} ]] && ! shopt -q login_shell; then
    exec {runahead} sh --shell "$0" -c "$BASH_EXECUTION_STRING"
fi
[[ -z ${{BASH_ENV-}} || ! -r $BASH_ENV ]] || . "$BASH_ENV"
"#
    )
}

fn restore(names: &[&str]) -> Result<String, Failure> {
    let line = |name: &&str| match env::var_os(name) {
        Some(value) => Ok(format!("export {name}={}\n", quoted(value)?)),
        None => Ok(format!("unset {name}\n")),
    };
    names.iter().map(line).collect()
}

fn bash() -> Result<PathBuf, Failure> {
    let folders = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let paths =
        [PathBuf::from("/bin")].into_iter().chain(folders).map(|folder| folder.join("bash"));
    paths.into_iter().find(|path| path.is_file()).ok_or(Failure::new("bash is not installed"))
}

fn quoted(text: impl AsRef<Path>) -> Result<String, Failure> {
    let path = text.as_ref();
    let text = path.to_str().ok_or_else(|| Failure::at(path)("it is not valid UTF-8"))?;
    Ok(shlex::try_quote(text).map_err(Failure::new)?.into())
}

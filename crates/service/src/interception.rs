//! Has bash start this binary in the place of some of a line's programs.
//!
//! `hash -p` does that without changing the program's own command, `PATH` or any variable, and a
//! function of the same name still comes first. bash does not look up a name that has a slash in it,
//! so the binary's path is written before such a name instead.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::programs;
use crate::protocol::Program;

/// The binary's path is spelled with this in front, which tells it why it was started.
const MARK: &str = "/./.";

/// Returns the line to give bash.
pub(crate) fn intercept(line: &str, programs: &[Program]) -> Option<String> {
    let binary = std::env::current_exe().ok().filter(|binary| binary.exists())?;
    let binary = format!("{MARK}{}", binary.to_str()?);
    let binary = shlex::try_quote(&binary).ok().filter(|quoted| !quoted.contains('\n'))?;
    let (mut line, mut names) = (line.to_owned(), String::new());
    for Program { name, start } in programs.iter().rev() {
        match name.contains('/') {
            true => line.insert_str(*start, &format!("{binary} ")),
            false => names += &format!(" {}", shlex::try_quote(name).ok()?),
        }
    }
    Some(if names.is_empty() {
        line
    } else {
        format!("hash -p {binary}{names} 2>/dev/null; {line}")
    })
}

/// Returns the words of the program in whose place this process was started, if there is one.
pub(crate) fn intercepted_words() -> Option<Vec<OsString>> {
    let path = rustix::param::linux_execfn().to_bytes();
    path.strip_prefix(MARK.as_bytes())?.starts_with(b"/").then_some(())?;
    let mut words = std::env::args_os().peekable();
    words.next_if(|first| first.as_bytes() == path);
    Some(words.collect())
}

/// Becomes the program that bash meant to start. Returns only if that needs a shell's help.
pub(crate) fn become_program(words: &[OsString]) {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    if let Some(path) =
        words.first().and_then(|name| programs::find(name, &search_path, ".".as_ref()))
    {
        // bash tells a program its path in `_`. Unlike `Command`, env keeps the variables in order.
        let own_path = OsString::from_iter(["_=".as_ref(), path.as_os_str()]);
        let _ = Command::new("/usr/bin/env").arg(own_path).args(words).exec();
    }
}

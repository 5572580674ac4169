//! Turns Codex's `apply_patch` into calls of the functions in files.sh. A patch's lines must match
//! the file exactly.

use std::mem::take;

use super::files::plain;
use super::{Fault, line};

const BEGIN: &str = "*** Begin Patch";
const END: &str = "*** End Patch";

pub(super) fn in_words<'a>(words: &[&'a str]) -> Option<&'a str> {
    match words {
        ["apply_patch" | "applypatch", patch] => Some(patch),
        _ => None,
    }
}

/// Returns the here-document of an `apply_patch` command. Codex too takes the patch out of such a
/// command, instead of running it.
pub(super) fn in_command(command: &str) -> Option<&str> {
    let document =
        command.trim_start().strip_prefix("apply_patch")?.trim_start().strip_prefix("<<")?;
    // Only the word that ends the document may follow, or a further command would be lost.
    (document.rsplit_once(END)?.1.split_whitespace().count() == 1).then_some(document)
}

#[derive(Default)]
struct Steps {
    script: String,
    old: String,
    new: String,
    /// The file that is being changed will be saved at this path.
    target: Option<String>,
}

impl Steps {
    fn end_hunk(&mut self) {
        if !self.old.is_empty() || !self.new.is_empty() {
            self.script += &line(&["hunk", &take(&mut self.old), &take(&mut self.new)]);
        }
    }

    fn end_file(&mut self) {
        self.end_hunk();
        self.script.extend(self.target.take().map(|target| line(&["keep", &target])));
    }

    fn begin_file(&mut self, function: &str, path: &str) {
        self.end_file();
        self.script += &line(&[function, &plain(path)]);
        self.target = (function != "remove").then(|| plain(path));
    }
}

pub(super) fn steps(patch: &str) -> Result<String, Fault> {
    let body = patch.split_once(BEGIN).and_then(|(_, rest)| rest.rsplit_once(END));
    let (body, _) = body.ok_or(Fault::Arguments(format!("a patch is `{BEGIN}` to `{END}`")))?;
    let mut steps = Steps::default();
    for text in body.trim_matches('\n').split('\n') {
        let header = text.strip_prefix("*** ").and_then(|header| header.split_once(": "));
        match (header, text.split_at_checked(1).unwrap_or((" ", text))) {
            (Some(("Add File", path)), _) => steps.begin_file("begin", path),
            (Some(("Update File", path)), _) => steps.begin_file("load", path),
            (Some(("Delete File", path)), _) => steps.begin_file("remove", path),
            (Some(("Move to", path)), _) => {
                let from = steps.target.replace(plain(path));
                steps.script.extend(from.map(|from| line(&["remove", &from])));
            }
            _ if text == "*** End of File" => {}
            _ if steps.target.is_none() => return Err(unexpected(text)),
            _ if text.starts_with("@@") => {
                steps.end_hunk();
                let landmark = text.trim_start_matches('@').trim();
                steps.script.extend((!landmark.is_empty()).then(|| line(&["skip_to", landmark])));
            }
            (_, (mark @ (" " | "-" | "+"), content)) => {
                steps.old.extend([content, "\n"].into_iter().filter(|_| mark != "+"));
                steps.new.extend([content, "\n"].into_iter().filter(|_| mark != "-"));
            }
            _ => return Err(unexpected(text)),
        }
    }
    steps.end_file();
    Ok(steps.script + "save")
}

fn unexpected(line: &str) -> Fault {
    Fault::Arguments(format!("the patch has the unexpected line {line:?}"))
}

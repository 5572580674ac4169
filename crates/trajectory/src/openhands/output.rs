//! Separates a command's output from the lines that OpenHands puts after it.

pub(crate) struct Printed<'a> {
    pub output: &'a str,
    pub exit_code: Option<i32>,
    /// The shell's directory after the command.
    pub directory: Option<&'a str>,
}

impl<'a> Printed<'a> {
    pub(crate) fn read(text: &'a str) -> Self {
        let mut printed = Self { output: text, exit_code: None, directory: None };
        loop {
            let (before, line) = printed.output.rsplit_once('\n').unwrap_or(("", printed.output));
            if !printed.take_footer(line) {
                return printed;
            }
            printed.output = before.strip_suffix('\r').unwrap_or(before);
        }
    }

    fn take_footer(&mut self, line: &'a str) -> bool {
        let note = |start| line.strip_prefix(start)?.strip_suffix(']');
        if let Some(code) = note("[Command finished with exit code ")
            .or_else(|| note("[The command completed with exit code "))
        {
            self.exit_code = code.trim_end_matches('.').parse().ok();
        } else if let Some(directory) =
            note("[Current working directory: ").or_else(|| prompt(line))
        {
            self.directory = Some(directory);
        } else {
            return ["[Python interpreter: ", "[Python Interpreter: ", "[Jupyter "]
                .into_iter()
                .any(|start| note(start).is_some());
        }
        true
    }
}

/// Returns the directory in `user@host:/directory $ `, the prompt with which early versions end an
/// output.
fn prompt(line: &str) -> Option<&str> {
    let (who, directory) =
        line.strip_suffix(" # ").or(line.strip_suffix(" $ "))?.split_once(':')?;
    (who.contains('@') && !who.contains(' ') && directory.starts_with('/')).then_some(directory)
}

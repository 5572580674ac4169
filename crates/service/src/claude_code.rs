//! Reaches the model's own line inside the wrapper that Claude Code puts around each command.
//!
//! The wrapper sets the shell up, evaluates the line, and then notes the directory, which is how `cd`
//! lasts. All of that still runs as it is. The line only passes through a client just before `eval`,
//! when the variables are final, and comes back with its guessed parts intercepted.

/// The wrapper holds the line twice afterwards, and the kernel limits an argument's length.
const LONGEST_LINE: usize = 16 << 10;

pub(crate) fn is_wrapper(text: &str) -> bool {
    text.starts_with("source ") && text.contains("/shell-snapshots/")
}

/// `client` is a command that prints the line which it is given as its last argument. Returns `None`
/// if the wrapper is not of the known form.
pub(crate) fn through_client(wrapper: &str, client: &str) -> Option<String> {
    let (before, rest) = wrapper.split_once(" && eval ")?;
    let (evaluated, after) = rest.rsplit_once(" && pwd -P >")?;
    let word = evaluated.strip_suffix(" < /dev/null").unwrap_or(evaluated);
    let input = &evaluated[word.len()..];
    let is_one_word = word.starts_with('\'') && shlex::split(word)?.len() == 1;
    (is_one_word && word.len() <= LONGEST_LINE).then(|| {
        let line = format!(r#""$({client} {word}{input} || \builtin printf %s {word})""#);
        format!("{before} && eval {line}{input} && pwd -P >{after}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_line_passes_through_the_client() {
        let wrapper =
            |middle| format!("source a/shell-snapshots/b && eval {middle} && pwd -P >| c");
        let expected =
            r#""$(ask 'x && eval y' < /dev/null || \builtin printf %s 'x && eval y')" < /dev/null"#;
        assert_eq!(
            through_client(&wrapper("'x && eval y' < /dev/null"), "ask"),
            Some(wrapper(expected))
        );
        assert_eq!(through_client(&wrapper(r"'x' \< /dev/null"), "ask"), None);
    }
}

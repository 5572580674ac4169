//! Reads as much of bash as can be read with certainty.

/// The words of each command in a list or a pipeline. `None` if it has an expansion, a comment, a
/// group or a redirection that could write: bash might then run something else than it seems to.
pub(super) fn simple_commands(mut rest: &str) -> Option<Vec<Vec<String>>> {
    const HARMLESS: [&str; 3] = ["2>&1", "2>/dev/null", ">/dev/null"];
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), None::<String>);
    let ends_word =
        |text: &str| text.is_empty() || text.starts_with([' ', '\t', '\n', ';', '|', '&']);
    loop {
        let redirection =
            HARMLESS.iter().find_map(|it| rest.strip_prefix(it).filter(|it| ends_word(it)));
        if let Some(after) = redirection.filter(|_| word.is_none()) {
            rest = after;
        }
        let first = rest.chars().next();
        rest = &rest[first.map_or(0, char::len_utf8)..];
        match first {
            Some(' ' | '\t') => words.extend(word.take()),
            None | Some('\n' | ';' | '|' | '&') => {
                words.extend(word.take());
                commands.extend((!words.is_empty()).then(|| std::mem::take(&mut words)));
                if first.is_none() {
                    return Some(commands);
                }
            }
            Some(quote @ ('\'' | '"')) => {
                let (inside, after) = rest.split_once(quote)?;
                if quote == '"' && (inside.contains(['$', '`']) || inside.ends_with('\\')) {
                    return None;
                }
                word.get_or_insert_default().push_str(inside);
                rest = after;
            }
            Some('$' | '`' | '\\' | '(' | ')' | '{' | '}' | '<' | '>' | '#' | '!') => return None,
            Some(other) => word.get_or_insert_default().push(other),
        }
    }
}

//! Derives values from a path, such as a module's name or the file of its tests.

use super::tokens::{self, name_of};

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Derivation {
    /// Drops the first `skip` and the last `cut` parts, and joins the rest into a module's name.
    Dotted { skip: usize, cut: usize },
    /// Drops the last `cut` parts, and appends `text` to the directory that is left.
    Beside { cut: usize, text: String },
    /// Puts this text between the path's directory and its file name.
    Around(String),
}

impl Derivation {
    /// Returns the number of folders that a path must have for this derivation to apply.
    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Dotted { skip, cut } => skip + cut,
            Self::Beside { cut, .. } => *cut,
            Self::Around(_) => 0,
        }
    }

    pub(super) fn apply(&self, path: &str) -> Option<String> {
        let plain = path.trim_start_matches("./");
        match self {
            Self::Dotted { skip, cut } => {
                let end = plain.len() - plain.rsplit('/').next()?.len() + name_of(plain).len();
                let above = plain[..end].rsplitn(cut + 1, '/').nth(*cut)?;
                Some(above.splitn(skip + 1, '/').nth(*skip)?.replace('/', "."))
            }
            Self::Beside { cut, text } => {
                Some([plain.rsplitn(cut + 1, '/').nth(*cut)?, text].concat())
            }
            Self::Around(text) => {
                let (directory, name) = plain.rsplit_once('/').unwrap_or(("", plain));
                Some([directory, text, name].concat())
            }
        }
    }

    /// Returns the ways in which `word` follows from `path`.
    pub(super) fn between(path: &str, word: &str) -> Vec<Self> {
        let mut ways: Vec<_> =
            (0..3).flat_map(|skip| (0..3).map(move |cut| Self::Dotted { skip, cut })).collect();
        if let Some((directory, name)) = path.trim_start_matches("./").rsplit_once('/')
            && let Some(rest) =
                word.strip_prefix(directory).filter(|rest| rest.is_empty() || rest.starts_with('/'))
        {
            let between = rest.strip_suffix(name).filter(|text| text.len() > 1);
            ways.extend(between.map(|text| Self::Around(text.into())));
            if tokens::extension(rest).is_none() {
                ways.push(Self::Beside { cut: 1, text: rest.into() });
            }
        }
        // This cheap test spares most paths the work of building their dotted names.
        let may_be_dotted = path.contains(word.split('.').next().unwrap_or(word));
        let may_fit = |way: &Self| may_be_dotted || !matches!(way, Self::Dotted { .. });
        ways.retain(|way| may_fit(way) && way.apply(path).as_deref() == Some(word));
        ways
    }
}

#[cfg(test)]
mod tests {
    use super::Derivation::{self, Around, Beside, Dotted};

    #[test]
    fn the_derivation_of_a_value_is_found() {
        let between = |word| Derivation::between("src/parts/one.py", word);
        assert_eq!(between("parts.one"), [Dotted { skip: 1, cut: 0 }]);
        assert_eq!(between("src/parts/test_one.py"), [Around("/test_".into())]);
        assert_eq!(between("src/parts/tests"), [Beside { cut: 1, text: "/tests".into() }]);
        assert_eq!([between("src/parts/two.py"), between("src/partsman")], [[], []]);
    }

    #[test]
    fn a_value_is_derived_from_the_parts_of_a_path() {
        let ways = [
            (Dotted { skip: 0, cut: 0 }, Some("src.parts.one")),
            (Dotted { skip: 1, cut: 1 }, Some("parts")),
            (Dotted { skip: 2, cut: 1 }, None),
            (Beside { cut: 1, text: "/tests".into() }, Some("src/parts/tests")),
            (Beside { cut: 3, text: "/tests".into() }, None),
            (Around("/test_".into()), Some("src/parts/test_one.py")),
        ];
        for (way, value) in ways {
            assert_eq!(way.apply("./src/parts/one.py").as_deref(), value, "{way:?}");
            assert_eq!(way.depth() <= 2, value.is_some(), "{way:?}");
        }
    }
}

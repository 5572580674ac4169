//! Writes a table as LaTeX, with the rules of the package booktabs.

use itertools::Itertools;
use runahead_runlog::Table;

/// Returns a `tabular` to `\input`. A column is set flush right if its cells start with digits.
pub fn to_latex(Table { header, rows }: &Table) -> String {
    let alignment = |column: usize| {
        let mut starts = rows.iter().filter_map(|row| row[column].chars().next());
        if starts.all(|start| start.is_ascii_digit()) { 'r' } else { 'l' }
    };
    let line = |row: &Vec<String>| row.iter().map(|cell| escape(cell)).join(" & ") + " \\\\\n";
    let columns = String::from_iter((0..header.len()).map(alignment));
    let (header, rows) = (line(header), String::from_iter(rows.iter().map(line)));
    format!(
        "\\begin{{tabular}}{{{columns}}}\n\\toprule\n{header}\\midrule\n{rows}\\bottomrule\n\\end{{tabular}}\n"
    )
}

fn escape(cell: &str) -> String {
    let escape = |character: char| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '`' => r"\textasciigrave{}".into(),
        '<' => r"\textless{}".into(),
        '>' => r"\textgreater{}".into(),
        '|' => r"\textbar{}".into(),
        '×' => r"$\times$".into(),
        'τ' => r"$\tau$".into(),
        // At the start of a row, these would be read as options of the `\\` before it.
        '[' | '*' => format!("{{{character}}}"),
        _ if character.is_control() => " ".into(),
        _ => String::from(character),
    };
    // Two hyphens would become a dash. The second pass parts the pairs that the first one leaves.
    String::from_iter(cell.chars().map(escape)).replace("--", "-{}-").replace("--", "-{}-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_is_read_as_markup() {
        let mut table = Table::new(&["95% of", "speedup"]);
        table.rows.push(vec!["[a_b] & \\input{x}\n\n---$#^~<|>`".into(), "1.50×".into()]);
        let lines = [
            r"\begin{tabular}{lr}",
            r"\toprule",
            r"95\% of & speedup \\",
            r"\midrule",
            concat!(
                r"{[}a\_b] \& \textbackslash{}input\{x\}  -{}-{}-\$\#\textasciicircum{}",
                r"\textasciitilde{}\textless{}\textbar{}\textgreater{}\textasciigrave{}",
                r" & 1.50$\times$ \\"
            ),
            r"\bottomrule",
            r"\end{tabular}",
        ];
        assert_eq!(Vec::from_iter(to_latex(&table).lines()), lines);
    }
}

//! The first line of a file, which says what kind of matrix the file holds.

use super::lines::{invalid, quoted};
use std::io;

pub(super) struct Banner {
    /// The whole line, in lower case and with single spaces.
    pub text: String,
    /// The type of the values: `real`, `integer`, `complex`, or `pattern` for none.
    pub field: String,
    /// `general`, or the rule that gives the entries across the diagonal: `symmetric`, `skew-symmetric`
    /// or `hermitian`.
    pub symmetry: String,
}

impl Banner {
    pub fn parse(line: &str) -> io::Result<Banner> {
        let lower_case = line.to_lowercase();
        let words: Vec<_> = lower_case.split_whitespace().collect();
        match words[..] {
            ["%%matrixmarket", "matrix", "array", ..] => invalid(
                "it holds a dense matrix, in the format \"array\". Save that as a .npy file".into(),
            ),
            [
                "%%matrixmarket",
                "matrix",
                "coordinate",
                field @ ("real" | "integer" | "complex" | "pattern"),
                symmetry @ ("general" | "symmetric" | "skew-symmetric" | "hermitian"),
            ] => Ok(Banner {
                text: words.join(" "),
                field: field.into(),
                symmetry: symmetry.into(),
            }),
            _ => {
                let found = quoted(line);
                let example = "%%MatrixMarket matrix coordinate real general";
                invalid(format!(
                    "its first line is {found}, and not like {example:?}"
                ))
            }
        }
    }
}

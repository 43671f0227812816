//! Look-ups in the judge's tables, whose cells are words separated by spaces.

/// Whether `word` is in `list`.
pub(super) fn among(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}

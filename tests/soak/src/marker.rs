//! Markers: unique words by which a text is recognised in a log, a request or a file's raw bytes.

use std::collections::BTreeSet;

/// A word such as `mk000042x`.
pub(crate) type Marker = String;

const PREFIX: &str = "mk";
const DIGITS: usize = 6;

/// The marker with this number.
pub(crate) fn marker(number: u32) -> Marker {
    format!("{PREFIX}{number:0DIGITS$}x")
}

/// Every marker in `bytes`.
pub(crate) fn markers_in(bytes: impl AsRef<[u8]>) -> BTreeSet<Marker> {
    let is_marker = |word: &&[u8]| match word.strip_prefix(PREFIX.as_bytes()) {
        Some([digits @ .., b'x']) => digits.iter().all(u8::is_ascii_digit),
        _ => false,
    };
    let words = bytes.as_ref().windows(PREFIX.len() + DIGITS + 1);
    words.filter(is_marker).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_whole_markers_among_other_bytes() {
        let found = markers_in(b"\xffmk000007x mk00008x mk000009 \0mk000010x");
        assert_eq!(found, BTreeSet::from([marker(7), marker(10)]));
    }
}

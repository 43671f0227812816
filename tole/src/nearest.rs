//! What a mistyped word was meant to be.

const SIMILARITY_MIN: f64 = 0.75;

/// The one of `known` that is closest to `typed`, if any is close.
pub(crate) fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let close = scored.filter(|(score, _)| *score > SIMILARITY_MIN);
    close.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, word)| word.to_owned())
}

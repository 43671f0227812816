//! Results go to stdout, progress and warnings to stderr. Neither panics on a closed pipe.

use std::io::{self, Write};

use serde::Serialize;
use tole_terminal::{Style, safe};

/// Prints a line of the result, as it is: pass foreign text through [`safe`] first.
pub(crate) fn line(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", text.as_ref())
}

/// Prints a JSON value on one line.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string(value)?)
}

/// Tells the person something that is not part of the result.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", Style::stderr().dim(&safe(text.as_ref())));
}

pub(crate) fn warn(text: impl AsRef<str>) {
    let _ =
        writeln!(io::stderr(), "{} {}", Style::stderr().yellow("warning:"), safe(text.as_ref()));
}

/// "Did you mean …?", if one of `known` is close to `typed`.
pub(crate) fn suggestion<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    let typed = typed.to_lowercase();
    let scored = known.into_iter().map(|word| (strsim::jaro_winkler(&typed, word), word));
    let (_, nearest) =
        scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{nearest}`?"))
}

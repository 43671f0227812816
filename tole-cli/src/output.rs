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

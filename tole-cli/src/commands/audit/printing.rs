//! What these commands share in how they print and end.

use std::io::{self, BufWriter, Write};

use jiff::{Timestamp, tz::TimeZone};
use tole_terminal::safe_line;

use crate::error::{CliError, Exit, Result};

/// For output of many lines. Flush it, or a failure to write the last of them goes unreported.
pub(super) fn buffered() -> impl Write {
    BufWriter::with_capacity(64 << 10, io::stdout())
}

/// As in `1 entry` and `2 entries`.
pub(super) fn count(n: u64, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}

/// Ends a command that has printed what it could read. Its JSON value is printed already, so what
/// is missing goes to stderr alone.
pub(super) fn conclude(missing: Vec<String>) -> Result {
    if missing.is_empty() {
        return Ok(Exit::Done);
    }
    Ok(CliError::from(tole_audit::Error::Incomplete(missing)).report(false))
}

/// A time of the record in this machine's zone. One that cannot be read is shown as it is.
pub(super) fn local_time(at: &str, format: &str) -> String {
    let local =
        |at: Timestamp| at.to_zoned_datetime(TimeZone::system()).strftime(format).to_string();
    at.parse().map_or_else(|_| safe_line(at).into_owned(), local)
}

use std::io::{self, Write};

use serde::Serialize;

/// Fails with an I/O error, which is the only way in which an export's own values can fail.
pub(super) fn write_json(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    Ok(serde_json::to_writer(out, value)?)
}

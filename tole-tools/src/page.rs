//! One page of a long text, read in bounded memory.

use std::io::{BufRead, Read};

use tole_core::{Cancel, Secrets, ToolError};
use tole_os::TextError;

pub(crate) const NAME_THE_ENCODING: &str =
    "If you know its encoding, pass it as encoding, such as windows-1252 or gbk.";
const LINES_DEFAULT: u64 = 2000;
const PAGE_BYTES_MAX: usize = 48 << 10;

/// At most `limit` lines from line `offset` on, with `\n` between them, and a last line that says
/// how to go on if there are more. `text` is UTF-8. Secrets are redacted before a line is cut.
pub(crate) fn page(
    mut text: impl BufRead,
    offset: Option<u64>,
    limit: Option<u64>,
    secrets: &Secrets,
    cancel: &Cancel,
) -> Result<String, ToolError> {
    let first = offset.unwrap_or(1).max(1);
    let limit = limit.filter(|&limit| limit > 0).unwrap_or(LINES_DEFAULT);
    // A line is read this far past a page, so that a secret which the cut would split is seen whole.
    let margin = secrets.longest_bytes();
    let mut skipped = 0;
    while skipped + 1 < first && text.skip_until(b'\n')? > 0 {
        skipped += 1;
        if skipped % 4096 == 0 && cancel.is_cancelled() {
            return Err(ToolError::new("The read was cancelled."));
        }
    }
    if first > 1 && text.fill_buf()?.is_empty() {
        return Err(ToolError::new(format!("There is no line {first}: the last is {skipped}.")));
    }

    let mut page = String::new();
    let mut line = Vec::new();
    let mut next = first;
    while next - first < limit {
        line.clear();
        if text.by_ref().take((PAGE_BYTES_MAX + margin) as u64).read_until(b'\n', &mut line)? == 0 {
            return Ok(page);
        }
        let unfinished = !line.ends_with(b"\n") && !text.fill_buf()?.is_empty();
        let whole_characters = match str::from_utf8(&line) {
            Ok(_) => line.len(),
            Err(error) if unfinished && error.error_len().is_none() => error.valid_up_to(),
            Err(_) => {
                let cause = TextError::Invalid { encoding: "UTF-8" };
                return Err(ToolError::new(format!(
                    "Cannot read line {next}: {cause}. {NAME_THE_ENCODING}"
                )));
            }
        };
        let decoded = String::from_utf8_lossy(&line[..whole_characters]);
        let mut shown = secrets.redact(&decoded).replace("\r\n", "\n");
        if next > first && (unfinished || page.len() + shown.len() > PAGE_BYTES_MAX) {
            return Ok(page + &more(first, next));
        }
        if unfinished || shown.len() > PAGE_BYTES_MAX {
            let safe = shown.len().saturating_sub(if unfinished { margin } else { 0 });
            shown.truncate(shown.floor_char_boundary(safe.min(PAGE_BYTES_MAX)));
            if unfinished {
                text.skip_until(b'\n')?;
            }
            shown += &format!("\n[The rest of line {next} is left out: it is too long.]\n");
        }
        page += &shown;
        next += 1;
    }
    Ok(if text.fill_buf()?.is_empty() { page } else { page + &more(first, next) })
}

fn more(first: u64, next: u64) -> String {
    format!("[Lines {first}-{}. For more, use offset {next}.]", next - 1)
}

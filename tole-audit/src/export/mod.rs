//! Writing a session out.

mod html;
mod json;
mod lossless;
pub(crate) mod markdown;
pub(crate) mod markup;
mod openai;
mod report;

use std::io::Write;

use serde::{Deserialize, Serialize};
use tole_core::{SessionId, Store};

use crate::Error;
use report::Report;

/// The form of an export.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// The whole timeline as Markdown.
    Markdown,
    /// A summary and the timeline as one HTML page, which runs nothing and loads nothing.
    Html,
    /// Every entry and blob as JSON lines, from which the session can be rebuilt with its hashes.
    Jsonl,
    /// The active branch as a JSON array of chat-completions messages.
    OpenAi,
}

/// Writes session `id` to `out` in many small pieces, so `out` should be buffered.
///
/// Markdown and HTML say whether the session verifies, and mark any damage in place. The other two
/// are for programs, and fail at damage without writing their closing line.
pub fn export(
    store: &dyn Store,
    id: SessionId,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    match format {
        Format::Markdown => markdown::write(&Report::new(store, id)?, out)?,
        Format::Html => html::write(&Report::new(store, id)?, out)?,
        Format::Jsonl => lossless::write(&*store.read(id)?, id, out)?,
        Format::OpenAi => openai::write(&*store.read(id)?, out)?,
    }
    Ok(out.flush()?)
}

//! `/export`.

use std::{
    fs,
    io::{BufWriter, ErrorKind},
    path::PathBuf,
};

use tole_audit::Format;

use super::error::CommandError;
use crate::{
    attach::mention::{resolve, unquote},
    chat::handle::Chat,
    error::Error,
};

/// Saves the session as a new file. `wanted` is its name, or only a format.
pub(super) fn export(chat: &Chat, wanted: Option<&str>) -> Result<PathBuf, Error> {
    let session = chat.session();
    let name = match wanted.unwrap_or("md") {
        format @ ("md" | "html" | "jsonl" | "json") => format!("{}.{format}", session.handle()),
        "openai" => format!("{}.json", session.handle()),
        file => unquote(file),
    };
    let path = resolve(&name, session.workspace(), chat.assistant().settings().environment());
    let format = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        "md" | "txt" => Format::Markdown,
        "html" | "htm" => Format::Html,
        "jsonl" => Format::Jsonl,
        "json" => Format::OpenAi,
        _ => Err(CommandError::Form("a name that ends in .md, .html, .jsonl or .json".into()))?,
    };
    let store = chat.store()?.ok_or(CommandError::NothingSaid)?;
    let file = tole_os::private_file().create_new(true).open(&path).map_err(|error| match error
        .kind()
    {
        ErrorKind::AlreadyExists => CommandError::FileExists(path.display().to_string()).into(),
        _ => Error::io(format!("create {}", path.display()))(error),
    })?;
    if let Err(error) = tole_audit::export(store, session.id(), format, &mut BufWriter::new(file)) {
        // Half an export would pass for a whole one.
        let _ = fs::remove_file(&path);
        return Err(error.into());
    }
    Ok(path)
}

//! A web page's bytes as text.

use encoding_rs::Encoding;
use tole_core::{Secrets, ToolError};
use tole_os::{decode_text, is_binary};
use url::Url;

const DECLARATION_BYTES: usize = 4096;
/// Wide enough that a paragraph or a table's row is seldom broken.
const COLUMNS: usize = 400;
/// Indentation that left less than this would multiply the size of the text.
const COLUMNS_MIN: usize = 20;
/// Each element takes over a kilobyte while it is laid out.
const TAGS_MAX: usize = 200_000;

/// `kind` is the media type, and `in_header` the encoding that came with it.
pub(super) fn text_of(
    bytes: &[u8],
    kind: &str,
    in_header: Option<&'static Encoding>,
    url: &Url,
    secrets: &Secrets,
) -> Result<String, ToolError> {
    if is_binary(bytes) {
        return Err(ToolError::new(format!("{url} is not text: its type is {kind}.")));
    }
    let declared = in_header.or_else(|| kind.contains("ml").then(|| declared_encoding(bytes))?);
    let text = match declared.map(|encoding| encoding.decode(bytes)) {
        Some((text, _, false)) => text.into_owned(),
        Some((text, used, true)) => {
            format!("[Some bytes are not valid {}, and show as \u{fffd}.]\n{text}", used.name())
        }
        None => decode_text(bytes)
            .map_err(|cause| ToolError::new(format!("{url} names no encoding, and {cause}.")))?,
    };
    // Before the layout, which may break a line within a secret, and again after it, since it
    // decodes entities.
    let text = secrets.redact(&text);
    if !kind.contains("html") {
        return Ok(text.into_owned());
    }
    let end = text.match_indices('<').nth(TAGS_MAX).map_or(text.len(), |(at, _)| at);
    let config = html2text::config::plain().no_table_borders().no_link_wrapping();
    let shown = config
        .min_wrap_width(COLUMNS_MIN)
        .string_from_read(text[..end].as_bytes(), COLUMNS)
        .map_err(|_| ToolError::new(format!("{url} is nested too deeply to show as text.")))?;
    let shown = secrets.redact(&shown).into_owned();
    Ok(if end < text.len() { shown + "[The rest of the page is left out.]" } else { shown })
}

/// The encoding that a `<meta>` tag or an XML declaration names, near the start of a page.
fn declared_encoding(page: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&page[..page.len().min(DECLARATION_BYTES)]).to_lowercase();
    let (_, rest) = start.split_once("charset=").or_else(|| start.split_once("encoding="))?;
    let label = rest.split(['"', '\'', ' ', ';', '/', '>']).find(|word| !word.is_empty())?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

//! Changing a file's text while keeping its encoding, its byte order mark and its line ends.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use memchr::memmem;
use tole_core::ToolError;
pub(crate) use tole_os::is_binary;

/// A file as a diff shows it: with `\n` between its lines, and `\u{fffd}` for bytes that are not text.
pub(crate) fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.replace("\r\n", "\n")
}

/// A file's text, apart from how it is stored.
pub(crate) struct Text {
    /// The encoding that its byte order mark names.
    bom: Option<&'static Encoding>,
    /// UTF-16 is converted to UTF-8. Any other bytes are as they were, valid or not.
    body: Vec<u8>,
}

impl Text {
    pub(crate) fn new(bytes: &[u8]) -> Result<Self, ToolError> {
        let Some((encoding, length)) = Encoding::for_bom(bytes) else {
            return Ok(Self { bom: None, body: bytes.to_vec() });
        };
        let rest = &bytes[length..];
        let body = if encoding == UTF_8 {
            rest.to_vec()
        } else {
            let text = encoding.decode_without_bom_handling_and_without_replacement(rest);
            text.ok_or_else(|| ToolError::new("It is damaged UTF-16, which cannot be kept."))?
                .into_owned()
                .into_bytes()
        };
        Ok(Self { bom: Some(encoding), body })
    }

    /// The file with `content` in place of its text.
    pub(crate) fn overwritten(&self, content: &str) -> Result<Vec<u8>, ToolError> {
        if content.contains('\u{fffd}') && !self.is_utf8() {
            return Err(ToolError::new(
                "It is not UTF-8, and this content would turn some of its characters into \u{fffd}. \
                 Use edit_file, which keeps them.",
            ));
        }
        let content = if self.bom.is_some() { without_bom(content) } else { content };
        Ok(self.encode(match self.usual_line_end() {
            Some(line_end) => with_line_ends(content, line_end).into_bytes(),
            None => content.into(),
        }))
    }

    /// The file with `new` in place of `old`. Either kind of line end matches the other, and every
    /// byte outside a match stays as it is.
    pub(crate) fn edited(
        &self,
        old: &str,
        new: &str,
        all: bool,
        bytes_max: usize,
    ) -> Result<Vec<u8>, ToolError> {
        let (old, new) = match self.bom {
            Some(_) => (without_bom(old), without_bom(new)),
            None => (old, new),
        };
        let old = with_line_ends(old, "\n");
        if old.is_empty() {
            return Err(ToolError::new(
                "old_text is empty. To write a whole file, use write_file.",
            ));
        }
        if !(self.is_utf8() || old.is_ascii() && new.is_ascii()) {
            return Err(ToolError::new(
                "It is not UTF-8, so old_text and new_text must be ASCII: any other character \
                 would be written in the wrong encoding.",
            ));
        }
        let (plain, dropped) = without_returns(&self.body);
        let finder = memmem::Finder::new(&old);
        let Some(first) = finder.find(&plain) else { return Err(not_found(&plain, &old)) };
        if !all && finder.find(&plain[first + 1..]).is_some() {
            let count = finder.find_iter(&plain).count().max(2);
            return Err(ToolError::new(format!(
                "old_text occurs {count} times. Add the lines around the one that you mean, or set \
                 replace_all."
            )));
        }

        let new = with_line_ends(new, self.usual_line_end().unwrap_or("\n"));
        let in_body = |at: usize| at + dropped.partition_point(|&place| place < at);
        let mut body = Vec::with_capacity(self.body.len());
        let mut copied = 0;
        for start in finder.find_iter(&plain) {
            body.extend_from_slice(&self.body[copied..in_body(start)]);
            body.extend_from_slice(new.as_bytes());
            copied = in_body(start + old.len());
            if body.len() > bytes_max {
                return Err(ToolError::new(format!("It would grow past {bytes_max} bytes.")));
            }
        }
        body.extend_from_slice(&self.body[copied..]);
        Ok(self.encode(body))
    }

    fn is_utf8(&self) -> bool {
        str::from_utf8(&self.body).is_ok()
    }

    fn usual_line_end(&self) -> Option<&'static str> {
        let lines = memchr::memchr_iter(b'\n', &self.body).count();
        let returns = memmem::find_iter(&self.body, "\r\n").count();
        (lines > 0).then_some(if returns * 2 > lines { "\r\n" } else { "\n" })
    }

    fn encode(&self, body: Vec<u8>) -> Vec<u8> {
        let Some(encoding) = self.bom else { return body };
        let marked = ["\u{feff}".as_bytes(), &body].concat();
        if encoding == UTF_8 {
            return marked;
        }
        let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        String::from_utf8_lossy(&marked).encode_utf16().flat_map(bytes).collect()
    }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn with_line_ends(text: &str, line_end: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', line_end)
}

/// `body` with `\n` for each `\r\n`, and the places of those `\n` in it.
fn without_returns(body: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let mut plain = Vec::with_capacity(body.len());
    let mut places = Vec::new();
    let mut copied = 0;
    for at in memmem::find_iter(body, "\r\n") {
        plain.extend_from_slice(&body[copied..at]);
        places.push(plain.len());
        copied = at + 1;
    }
    plain.extend_from_slice(&body[copied..]);
    (plain, places)
}

/// Models mostly get the white space or a later line wrong, so say which, and where.
fn not_found(plain: &[u8], old: &str) -> ToolError {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let mut message = "old_text was not found.".to_owned();
    if squeezed(&String::from_utf8_lossy(plain)).contains(&squeezed(old)) {
        message += " It differs only in white space: indentation, spaces at the end of a line, \
                    no-break spaces or bare \\r line ends.";
    }
    let first_line = old.lines().map(str::trim).find(|line| !line.is_empty());
    if let Some(at) = first_line.and_then(|line| memmem::find(plain, line.as_bytes())) {
        let line = memchr::memchr_iter(b'\n', &plain[..at]).count() + 1;
        message += &format!(" Its first line is like line {line}.");
    }
    ToolError::new(message + " Read the file, and copy the text exactly.")
}

//! The zip archive of a `.docx` or an `.xlsx`, and the XML in it.

use std::{
    borrow::Cow,
    fs::File,
    io::{self, BufReader, Read},
};

use quick_xml::{
    Reader,
    escape::{resolve_predefined_entity, unescape},
    events::{BytesStart, Event},
};
use zip::{ZipArchive, result::ZipError};

use super::{docx, error::DocumentError, extract::Lines, sheet};

/// Sheets are streamed. Every other part may be held in memory.
const SHEETS_BYTES_MAX: u64 = 1 << 30;
const OTHER_BYTES_MAX: u64 = 128 << 20;

pub(super) type Archive = ZipArchive<BufReader<File>>;

/// A piece of XML. Names are without their prefix.
pub(super) enum Xml<'a> {
    Start(&'a str, &'a BytesStart<'a>),
    End(&'a str),
    Text(&'a str),
}

/// Returns what the document is, in a few words.
pub(super) fn read(file: File, lines: &mut Lines<'_>) -> Result<String, DocumentError> {
    let mut archive =
        ZipArchive::new(BufReader::new(file)).map_err(|_| DocumentError::Truncated)?;
    let has = |name| archive.index_for_name(name).is_some();
    let body = ["word/document.xml", "word/document2.xml"].into_iter().find(|name| has(name));
    if body.is_none() && !has("xl/workbook.xml") {
        return Err(DocumentError::OtherArchive);
    }
    check_parts(&mut archive, lines)?;
    match body {
        Some(body) => docx::read(&mut archive, body, lines),
        None => sheet::read(archive.into_inner(), lines),
    }
}

/// Unpacks each part once to no purpose but to check its size and its checksum: a small archive can
/// unpack to any size, whatever it declares.
fn check_parts(archive: &mut Archive, lines: &Lines<'_>) -> Result<(), DocumentError> {
    let mut sheets_bytes = 0;
    let mut other_bytes = 0;
    for index in 0..archive.len() {
        lines.check_time()?;
        let part = archive.by_index(index).map_err(|error| match error {
            ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => DocumentError::Encrypted,
            error => DocumentError::damaged(error),
        })?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let (total, what, bytes_max) = match name {
            name if name.contains("/media/") || name.contains("/embeddings/") => continue,
            name if name.starts_with("xl/worksheets/sheet") => {
                (&mut sheets_bytes, "its sheets, unpacked,", SHEETS_BYTES_MAX)
            }
            _ => (&mut other_bytes, "its text and styles, unpacked,", OTHER_BYTES_MAX),
        };
        let room = bytes_max - *total;
        *total += match part.size() {
            declared if declared > room => room + 1,
            _ => io::copy(&mut part.take(room + 1), &mut io::sink())
                .map_err(DocumentError::damaged)?,
        };
        if *total > bytes_max {
            return Err(DocumentError::TooLarge { what, bytes_max });
        }
    }
    Ok(())
}

/// Streams the part `name`, if there is one.
pub(super) fn each_piece(
    archive: &mut Archive,
    name: &str,
    mut visit: impl FnMut(Xml<'_>) -> Result<(), DocumentError>,
) -> Result<(), DocumentError> {
    let part = match archive.by_name(name) {
        Err(ZipError::FileNotFound) => return Ok(()),
        part => part.map_err(DocumentError::damaged)?,
    };
    let mut reader = Reader::from_reader(BufReader::new(part));
    reader.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer).map_err(DocumentError::damaged)? {
            Event::Start(tag) => visit(Xml::Start(tag.local_name().as_ref(), &tag))?,
            Event::End(tag) => visit(Xml::End(tag.local_name().as_ref()))?,
            Event::Text(text) => visit(Xml::Text(&text))?,
            Event::CData(text) => visit(Xml::Text(&text))?,
            Event::GeneralRef(entity) => {
                let character = entity.resolve_char_ref().ok().flatten().map(String::from);
                let text = character.as_deref().or(resolve_predefined_entity(&entity));
                visit(Xml::Text(text.unwrap_or_default()))?;
            }
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

pub(super) fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = tag.attributes().flatten().find(|one| one.key.local_name().as_ref() == name)?;
    unescape(&found.value).ok().map(Cow::into_owned)
}

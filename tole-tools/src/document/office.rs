//! The zip archive of a `.docx` or an `.xlsx`.

use std::{
    fs::File,
    io::{self, BufReader, Read},
};

use zip::{ZipArchive, result::ZipError};

use super::{docx, error::DocumentError, lines::Lines, sheet, xml::Archive};

/// Sheets are streamed. Every other part may be held in memory.
const SHEETS_BYTES_MAX: u64 = 1 << 30;
const OTHER_BYTES_MAX: u64 = 128 << 20;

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

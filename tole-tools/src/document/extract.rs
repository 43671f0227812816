//! One page of a document's text.

use std::{
    fs::File,
    io::{BufReader, Seek},
};

use tole_core::{Cancel, Secrets};
use tole_shell::Boundary;

use super::{error::DocumentError, kind::DocumentKind, lines::Lines, office, pdf};
use crate::page::page;

const FILE_BYTES_MAX: u64 = 256 << 20;

/// Which part of a document's text is wanted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// The page or sheet to start at, unless there is an `offset`.
    pub(crate) page: Option<u64>,
    pub(crate) offset: Option<u64>,
    pub(crate) limit: Option<u64>,
}

/// The start of a document's text, as `read_file` gives it. If there is more, the last line says how
/// a model can get it.
pub fn first_page(
    kind: DocumentKind,
    file: File,
    boundary: &Boundary,
    secrets: &Secrets,
) -> Result<String, DocumentError> {
    document_page(kind, file, Place::default(), boundary, secrets, &Cancel::new())
}

pub(crate) fn document_page(
    kind: DocumentKind,
    mut file: File,
    place: Place,
    boundary: &Boundary,
    secrets: &Secrets,
    cancel: &Cancel,
) -> Result<String, DocumentError> {
    if file.metadata()?.len() > FILE_BYTES_MAX {
        return Err(DocumentError::TooLarge { what: "a document", bytes_max: FILE_BYTES_MAX });
    }
    file.rewind()?;
    let mut lines = Lines::new(cancel)?;
    let about = match kind {
        DocumentKind::Pdf => pdf::read(file, boundary, &mut lines)?,
        DocumentKind::Office => office::read(file, &mut lines)?,
        DocumentKind::OldOffice => return Err(DocumentError::OldOrEncrypted),
    };
    let Lines { file, sections, count, .. } = lines;
    let first = match (place.offset.filter(|offset| *offset > 1), place.page) {
        (Some(offset), _) => offset,
        (None, None | Some(0 | 1)) => 1,
        (None, Some(page)) => *sections.get(page as usize - 1).ok_or_else(|| {
            DocumentError::NoSuchPlace(format!("there is no page {page}: it is {about}"))
        })?,
    };
    let mut text = file.into_inner().map_err(|error| error.into_error())?;
    text.rewind()?;
    let text = page(BufReader::new(text), Some(first), place.limit, secrets, cancel)
        .map_err(|error| DocumentError::NoSuchPlace(error.to_string()))?;
    let section = sections.partition_point(|start| *start <= first);
    let within = match section > 0 && sections[section - 1] < first {
        true => format!(" This goes on in page {section}."),
        false => String::new(),
    };
    Ok(format!("[This is {about}, in {count} lines.{within}]\n{text}"))
}

//! A document's text goes to a nameless temporary file and is paged from there, so memory does not
//! grow with the document.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Seek, Write},
    time::{Duration, Instant},
};

use tole_core::{Cancel, Secrets};
use tole_shell::Boundary;

use super::{error::DocumentError, kind::DocumentKind, office, pdf};
use crate::page::page;

const FILE_BYTES_MAX: u64 = 256 << 20;
const TEXT_BYTES_MAX: u64 = 128 << 20;
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Which part of a document's text is wanted.
#[derive(Clone, Copy, Default)]
pub(crate) struct Place {
    /// The page or sheet to start at, unless there is an `offset`.
    pub(crate) page: Option<u64>,
    pub(crate) offset: Option<u64>,
    pub(crate) limit: Option<u64>,
}

/// Takes a document's text, a line at a time.
pub(super) struct Lines<'a> {
    file: BufWriter<File>,
    pub(super) cancel: &'a Cancel,
    deadline: Instant,
    count: u64,
    bytes: u64,
    /// The first line of each page or sheet.
    sections: Vec<u64>,
}

impl Lines<'_> {
    /// Adds text, and ends its last line.
    pub(super) fn push(&mut self, text: &str) -> Result<(), DocumentError> {
        self.check_time()?;
        self.count += text.split('\n').count() as u64;
        self.bytes += text.len() as u64 + 1;
        if self.bytes > TEXT_BYTES_MAX {
            return Err(DocumentError::TooLarge { what: "its text", bytes_max: TEXT_BYTES_MAX });
        }
        Ok(writeln!(self.file, "{text}")?)
    }

    /// Begins a page or a sheet.
    pub(super) fn section(&mut self, heading: &str) -> Result<(), DocumentError> {
        self.sections.push(self.count + 1);
        self.push(heading)
    }

    pub(super) fn check_time(&self) -> Result<(), DocumentError> {
        match self.cancel.is_cancelled() || Instant::now() > self.deadline {
            true => Err(DocumentError::Stopped),
            false => Ok(()),
        }
    }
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
    let mut lines = Lines {
        file: BufWriter::new(tempfile::tempfile()?),
        cancel,
        deadline: Instant::now() + TIME_LIMIT,
        count: 0,
        bytes: 0,
        sections: Vec::new(),
    };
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

//! A document's text goes to a nameless temporary file and is paged from there, so memory does not
//! grow with the document.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    time::{Duration, Instant},
};

use tole_core::Cancel;

use super::error::DocumentError;

const TEXT_BYTES_MAX: u64 = 128 << 20;
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Takes a document's text, a line at a time.
pub(super) struct Lines<'a> {
    pub(super) file: BufWriter<File>,
    pub(super) cancel: &'a Cancel,
    deadline: Instant,
    pub(super) count: u64,
    bytes: u64,
    /// The first line of each page or sheet.
    pub(super) sections: Vec<u64>,
}

impl<'a> Lines<'a> {
    pub(super) fn new(cancel: &'a Cancel) -> io::Result<Self> {
        Ok(Self {
            file: BufWriter::new(tempfile::tempfile()?),
            cancel,
            deadline: Instant::now() + TIME_LIMIT,
            count: 0,
            bytes: 0,
            sections: Vec::new(),
        })
    }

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

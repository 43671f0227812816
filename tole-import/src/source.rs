//! The file, as text that can be read from its start any number of times.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::IgnoredAny;
use serde_json::Value;
use tole_os::decode_text;

use crate::{Error, Progress, json, report::Skipped};

/// The longest line, or element of a JSON array: room for tole's largest blob in base64. Reading
/// one takes a few times as much memory.
pub(crate) const RECORD_BYTES_MAX: u64 = 96 << 20;
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) trait File: Read + Seek {}

impl<F: Read + Seek> File for F {}

pub(crate) struct Source<'a> {
    file: &'a mut dyn File,
    size_bytes: u64,
    progress: Option<Progress>,
    on_progress: &'a mut dyn FnMut(Progress),
}

impl<'a> Source<'a> {
    pub(crate) fn new(
        file: &'a mut dyn File,
        on_progress: &'a mut dyn FnMut(Progress),
    ) -> io::Result<Self> {
        let size_bytes = file.seek(SeekFrom::End(0))?;
        Ok(Self { file, size_bytes, progress: None, on_progress })
    }

    /// From now on, reports progress through that many readings of the file.
    pub(crate) fn report_progress(&mut self, passes: u64) {
        let total_bytes = self.size_bytes.saturating_mul(passes);
        self.progress = Some(Progress { done_bytes: 0, total_bytes });
    }

    /// A log may still be growing, so each reading stops where the first one did.
    pub(crate) fn text(&mut self) -> io::Result<Box<dyn BufRead + '_>> {
        self.file.rewind()?;
        let size_bytes = self.size_bytes;
        let mut decoder = DecodeReaderBytesBuilder::new();
        let text = decoder.utf8_passthru(true).strip_bom(true).build(self.take(size_bytes));
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, text)))
    }

    /// The error for the first bytes that are not UTF-8, which a JSON parser takes for bad syntax.
    pub(crate) fn find_bad_encoding(&mut self) -> io::Result<Option<Error>> {
        self.progress = None;
        let mut text = self.text()?;
        let mut piece = Vec::new();
        loop {
            // Each piece ends after a comma, and so between two characters.
            piece.clear();
            text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut piece)?;
            text.by_ref().take(RECORD_BYTES_MAX).read_until(b',', &mut piece)?;
            // The last piece may be torn within a character.
            let is_torn = str::from_utf8(&piece).is_err_and(|error| error.error_len().is_none());
            match decode_text(&piece) {
                _ if piece.is_empty() || is_torn => return Ok(None),
                Ok(_) => {}
                Err(cause) => return Ok(Some(Error::Encoding { place: "the file".into(), cause })),
            }
        }
    }

    /// The whole text, if it begins as a JSON object does.
    pub(crate) fn object(&mut self) -> Result<Option<String>, Error> {
        let mut lines = self.lines()?;
        if !lines.skip_blank()? || !lines.text.fill_buf()?.starts_with(b"{") {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let place = "the file".to_owned();
        if lines.text.take(RECORD_BYTES_MAX + 1).read_to_end(&mut bytes)? as u64 > RECORD_BYTES_MAX
        {
            return Err(Error::TooLong { place, bytes_max: RECORD_BYTES_MAX });
        }
        decode_text(&bytes).map(Some).map_err(|cause| Error::Encoding { place, cause })
    }

    pub(crate) fn lines(&mut self) -> io::Result<Lines<'_>> {
        Ok(Lines { text: self.text()?, number: 0 })
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if let Some(progress) = &mut self.progress {
            // A look at the start of the file is no reading of its own.
            progress.done_bytes = (progress.done_bytes + count as u64).min(progress.total_bytes);
            (self.on_progress)(*progress);
        }
        Ok(count)
    }
}

pub(crate) struct Lines<'a> {
    text: Box<dyn BufRead + 'a>,
    number: u64,
}

pub(crate) struct Line {
    /// Counted from 1.
    pub(crate) number: u64,
    /// Trimmed.
    pub(crate) text: String,
    /// A writer that is stopped, or still at work, leaves the last line torn.
    is_last: bool,
}

impl Lines<'_> {
    /// The next line that is not blank.
    pub(crate) fn next(&mut self) -> Result<Option<Line>, Error> {
        let mut bytes = Vec::new();
        if !self.skip_blank()? {
            return Ok(None);
        }
        self.number += 1;
        let number = self.number;
        let place = || format!("line {number}");
        self.text.by_ref().take(RECORD_BYTES_MAX + 1).read_until(b'\n', &mut bytes)?;
        if bytes.len() as u64 > RECORD_BYTES_MAX {
            return Err(Error::TooLong { place: place(), bytes_max: RECORD_BYTES_MAX });
        }
        let bytes = bytes.trim_ascii();
        let text = match decode_text(bytes) {
            Ok(text) => text,
            Err(cause) if serde_json::from_slice::<IgnoredAny>(bytes).is_ok() => {
                return Err(Error::Encoding { place: place(), cause });
            }
            // A line that is broken anyway, as when it is torn within a character.
            Err(_) => "{".to_owned(),
        };
        Ok(Some(Line { number, text, is_last: !self.skip_blank()? }))
    }

    /// Moves past white space, and returns whether anything follows it.
    fn skip_blank(&mut self) -> io::Result<bool> {
        loop {
            let buffer = self.text.fill_buf()?;
            let blank = buffer.len() - buffer.trim_ascii_start().len();
            if blank == 0 {
                return Ok(!buffer.is_empty());
            }
            self.number += buffer[..blank].iter().filter(|byte| **byte == b'\n').count() as u64;
            self.text.consume(blank);
        }
    }
}

impl Line {
    /// The line as a JSON object. Any other line is counted.
    pub(crate) fn record(&self, skipped: &mut Skipped) -> Option<Value> {
        let record = json::parse::<Value>(&self.text).filter(Value::is_object);
        if record.is_none() {
            let is_torn = |error: serde_json::Error| self.is_last && error.is_eof();
            if serde_json::from_str::<IgnoredAny>(&self.text).is_err_and(is_torn) {
                skipped.add(json::NOT_OBJECTS);
            } else {
                json::count_unreadable(&self.text, skipped);
            }
        }
        record
    }
}

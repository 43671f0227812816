//! The file, as text that can be read from its start any number of times.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use crate::{Error, Progress, json, report::Skipped};

/// The longest line, or element of a JSON array.
pub(crate) const RECORD_BYTES_MAX: u64 = 256 << 20;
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

    pub(crate) fn lines(&mut self) -> io::Result<Lines<'_>> {
        Ok(Lines { text: self.text()?, buffer: Vec::new(), number: 0 })
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        if let Some(progress) = &mut self.progress {
            progress.done_bytes += count as u64;
            (self.on_progress)(*progress);
        }
        Ok(count)
    }
}

pub(crate) struct Lines<'a> {
    text: Box<dyn BufRead + 'a>,
    buffer: Vec<u8>,
    number: u64,
}

pub(crate) struct Line<'a> {
    /// Counted from 1.
    pub(crate) number: u64,
    /// Trimmed. It is owned if bytes were replaced, and empty if the line is too long.
    pub(crate) text: Cow<'a, str>,
}

impl Lines<'_> {
    /// The next line that is not blank.
    pub(crate) fn next(&mut self) -> Result<Option<Line<'_>>, Error> {
        loop {
            self.buffer.clear();
            self.number += 1;
            let mut limited = self.text.by_ref().take(RECORD_BYTES_MAX);
            match limited.read_until(b'\n', &mut self.buffer)? as u64 {
                0 => return Ok(None),
                RECORD_BYTES_MAX if !self.buffer.ends_with(b"\n") => {
                    self.text.skip_until(b'\n')?;
                    self.buffer.clear();
                    break;
                }
                _ if self.buffer.trim_ascii().is_empty() => {}
                _ => break,
            }
        }
        let text = String::from_utf8_lossy(self.buffer.trim_ascii());
        Ok(Some(Line { number: self.number, text }))
    }
}

impl Line<'_> {
    /// The line as a JSON object. Anything that is lost on the way is counted.
    pub(crate) fn record(&self, skipped: &mut Skipped) -> Option<Value> {
        let record = json::parse::<Value>(&self.text).filter(Value::is_object);
        match (&record, &self.text) {
            (None, text) if text.is_empty() => {
                skipped.add(&format!("lines longer than {} MiB", RECORD_BYTES_MAX >> 20));
            }
            (None, _) => skipped.add("lines that are not JSON objects"),
            (Some(_), Cow::Owned(_)) => skipped.add("bytes that are not UTF-8, in lines"),
            (Some(_), Cow::Borrowed(_)) => {}
        }
        record
    }
}

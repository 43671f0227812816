//! Finding the lines of a file, in either direction, through a small window.

use std::ops::Range;

use crate::{
    home::{Handle, Result},
    line::LINE_BYTES_MAX,
};

/// The window starts small, for a search that jumps about, and grows while it moves on.
const WINDOW_BYTES_MIN: u64 = 4 << 10;
const WINDOW_BYTES_MAX: u64 = 256 << 10;
/// What stands in for a line over the limit. It is no kind of line.
const TOO_LONG: &[u8] = b"?\n";

pub(crate) struct Cursor<'a> {
    file: &'a Handle,
    bounds: Range<u64>,
    window: Vec<u8>,
    window_start: u64,
    stride: u64,
}

impl<'a> Cursor<'a> {
    /// Looks at nothing outside `bounds`, which starts where a line does.
    pub(crate) fn new(file: &'a Handle, bounds: Range<u64>) -> Self {
        Self { file, bounds, window: Vec::new(), window_start: 0, stride: WINDOW_BYTES_MIN }
    }

    /// From `start` through the next line feed, or to the end.
    pub(crate) fn line_from(&mut self, start: u64) -> Result<Option<Range<u64>>> {
        let mut at = start;
        while at < self.bounds.end {
            if !self.held().contains(&at) {
                // Keeping the line's start in the window saves reading the line again.
                let from = if at - start < self.stride { start } else { at };
                self.slide(from..self.bounds.end.min(at + self.stride))?;
            }
            match memchr::memchr(b'\n', &self.window[(at - self.window_start) as usize..]) {
                Some(found) => return Ok(Some(start..at + found as u64 + 1)),
                None => at = self.held().end,
            }
        }
        Ok((start < at).then_some(start..at))
    }

    /// The line that ends at `end`.
    pub(crate) fn line_before(&mut self, end: u64) -> Result<Option<Range<u64>>> {
        if end <= self.bounds.start {
            return Ok(None);
        }
        let mut at = end - 1;
        while at > self.bounds.start {
            if !self.held().contains(&(at - 1)) {
                let to = if end - at < self.stride { end } else { at };
                self.slide(at.saturating_sub(self.stride).max(self.bounds.start)..to)?;
            }
            match memchr::memrchr(b'\n', &self.window[..(at - self.window_start) as usize]) {
                Some(found) => return Ok(Some(self.window_start + found as u64 + 1..end)),
                None => at = self.window_start,
            }
        }
        Ok(Some(at..end))
    }

    /// The bytes of a line, with its line feed.
    pub(crate) fn text(&mut self, line: &Range<u64>) -> Result<&[u8]> {
        if line.end - line.start > LINE_BYTES_MAX {
            return Ok(TOO_LONG);
        }
        if line.start < self.held().start || line.end > self.held().end {
            self.slide(line.clone())?;
        }
        let start = (line.start - self.window_start) as usize;
        Ok(&self.window[start..][..(line.end - line.start) as usize])
    }

    fn held(&self) -> Range<u64> {
        self.window_start..self.window_start + self.window.len() as u64
    }

    fn slide(&mut self, to: Range<u64>) -> Result<()> {
        self.stride = WINDOW_BYTES_MAX.min(self.stride * 2);
        self.window_start = to.start;
        self.file.read(to, &mut self.window)
    }
}

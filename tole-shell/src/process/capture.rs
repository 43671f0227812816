//! Output, capped while it is read.

use std::collections::VecDeque;

/// The start and the end of a stream.
#[derive(Debug, Default)]
pub(super) struct Capture {
    half_bytes: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    left_out: u64,
}

impl Capture {
    pub(super) fn new(bytes_max: usize) -> Self {
        Self { half_bytes: bytes_max.div_ceil(2), ..Self::default() }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (start, rest) = bytes.split_at(bytes.len().min(self.half_bytes - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(self.half_bytes);
        self.end.drain(..excess);
        self.left_out += excess as u64;
    }

    /// The text, and how many bytes are missing from its middle.
    pub(super) fn finish(self) -> (String, u64) {
        let (mut start, end) = (self.start, Vec::from(self.end));
        if self.left_out == 0 {
            start.extend(end);
            return (String::from_utf8_lossy(&start).into_owned(), 0);
        }
        let torn_start = start.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let torn_end = end.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
        let left_out = self.left_out + (torn_start + torn_end) as u64;
        let start = String::from_utf8_lossy(&start[..start.len() - torn_start]);
        let end = String::from_utf8_lossy(&end[torn_end..]);
        (format!("{start}\n[{left_out} bytes left out]\n{end}"), left_out)
    }
}

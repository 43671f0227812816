//! Output, capped while it is read.

use std::collections::VecDeque;

use tole_core::Secrets;

use crate::sandbox::VALUE_BYTES_MAX;

/// Kept beyond each half, so that a secret value across the cut is whole when it is redacted.
const MARGIN_BYTES: usize = VALUE_BYTES_MAX * 4;

/// The start and the end of a stream.
#[derive(Debug)]
pub(super) struct Capture {
    half_bytes: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped_bytes: u64,
}

impl Capture {
    pub(super) fn new(bytes_max: usize) -> Self {
        let half_bytes = bytes_max.div_ceil(2);
        Self { half_bytes, start: Vec::new(), end: VecDeque::new(), dropped_bytes: 0 }
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let kept_max = self.half_bytes + MARGIN_BYTES;
        let (start, rest) = bytes.split_at(bytes.len().min(kept_max - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(kept_max);
        self.end.drain(..excess);
        self.dropped_bytes += excess as u64;
    }

    /// The text, redacted and then clipped, and how many bytes are missing from its middle.
    pub(super) fn finish(mut self, secrets: Option<&Secrets>) -> (String, u64) {
        let redact = |bytes: Vec<u8>| {
            let Some(secrets) = secrets else { return bytes };
            let mut redacted = Vec::with_capacity(bytes.len());
            for chunk in bytes.utf8_chunks() {
                redacted.extend(secrets.redact(chunk.valid()).as_bytes());
                redacted.extend(chunk.invalid());
            }
            redacted
        };
        if self.dropped_bytes == 0 {
            self.start.extend(self.end);
            let whole = redact(self.start);
            if whole.len() <= self.half_bytes * 2 {
                return (String::from_utf8_lossy(&whole).into_owned(), 0);
            }
            let end = &whole[whole.len() - self.half_bytes..];
            return join(&whole[..self.half_bytes], end, whole.len() as u64);
        }
        let start = redact(self.start);
        let end = redact(self.end.into());
        // A value at the inner edge of a margin is torn, so a margin is never shown.
        let shown = |part: &[u8]| part.len().saturating_sub(MARGIN_BYTES).min(self.half_bytes);
        let total_bytes = (start.len() + end.len()) as u64 + self.dropped_bytes;
        join(&start[..shown(&start)], &end[end.len() - shown(&end)..], total_bytes)
    }
}

/// Joins the two ends of a text, without the characters that the cuts tore.
fn join(start: &[u8], end: &[u8], total_bytes: u64) -> (String, u64) {
    let torn_start = start.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let torn_end = end.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
    let start = &start[..start.len() - torn_start];
    let end = &end[torn_end..];
    let left_out = total_bytes - (start.len() + end.len()) as u64;
    let start = String::from_utf8_lossy(start);
    let end = String::from_utf8_lossy(end);
    (format!("{start}\n[{left_out} bytes left out]\n{end}"), left_out)
}

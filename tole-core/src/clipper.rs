//! Output, capped while it is read.

use std::collections::VecDeque;

/// [`clip`](crate::text::clip) for a stream of any length, in bounded memory. Redact the pieces
/// first, since a secret that the cut tears is no longer found.
#[derive(Debug)]
pub struct Clipper {
    half_bytes: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    total_bytes: u64,
}

/// A stream as text, with a line in the place of its middle if it was too long.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Clipped {
    /// The text.
    pub text: String,
    /// Where in the stream the missing part begins.
    pub left_out_from: u64,
    /// How long the missing part is.
    pub left_out_bytes: u64,
}

impl Clipper {
    /// Keeps about `bytes_max`: half from the start, half from the end.
    pub fn new(bytes_max: usize) -> Self {
        let half_bytes = bytes_max.div_ceil(2);
        Self { half_bytes, start: Vec::new(), end: VecDeque::new(), total_bytes: 0 }
    }

    /// Takes the next piece of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        let (start, rest) = bytes.split_at(bytes.len().min(self.half_bytes - self.start.len()));
        self.start.extend(start);
        self.end.extend(&rest[rest.len().saturating_sub(self.half_bytes)..]);
        self.end.drain(..self.end.len().saturating_sub(self.half_bytes));
    }

    /// How long the stream is so far.
    pub fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The text so far, without the characters that the cuts tore.
    pub fn clipped(&self) -> Clipped {
        let end = Vec::from(self.end.clone());
        if self.total_bytes == (self.start.len() + end.len()) as u64 {
            let text = String::from_utf8_lossy(&[&self.start[..], &end].concat()).into_owned();
            return Clipped { text, ..Clipped::default() };
        }
        let torn_start = self.start.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let torn_end = end.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
        let start = &self.start[..self.start.len() - torn_start];
        let end = &end[torn_end..];
        let left_out_from = start.len() as u64;
        let left_out_bytes = self.total_bytes - left_out_from - end.len() as u64;
        let start = String::from_utf8_lossy(start);
        let end = String::from_utf8_lossy(end);
        let text = format!("{start}\n[{left_out_bytes} bytes left out]\n{end}");
        Clipped { text, left_out_from, left_out_bytes }
    }
}

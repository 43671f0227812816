//! Short text for people and models. No character is split.

use std::{borrow::Cow, collections::VecDeque};

use crate::Secrets;

/// Kept beyond each half of a stream, so that a secret across the cut is whole when it is redacted.
const MARGIN_BYTES: usize = 8 << 10;

/// Keeps the start and the end of `text`, about `bytes_max` in all, and says how much went.
///
/// ```
/// assert_eq!(tole_core::text::clip("日本語🦀", 8), "日\n[6 bytes left out]\n🦀");
/// ```
pub fn clip(text: &str, bytes_max: usize) -> Cow<'_, str> {
    if text.len() <= bytes_max {
        return text.into();
    }
    let start = text.floor_char_boundary(bytes_max / 2);
    let end = text.ceil_char_boundary(text.len() - bytes_max / 2);
    join(&text[..start], (end - start) as u64, &text[end..]).into()
}

fn join(start: &str, left_out_bytes: u64, end: &str) -> String {
    format!("{start}\n[{left_out_bytes} bytes left out]\n{end}")
}

/// [`clip`] for a stream of any length, in bounded memory. It redacts before it cuts.
///
/// ```
/// let mut output = tole_core::text::Clipper::new(4);
/// output.push(b"abc");
/// output.push(b"defg");
/// assert_eq!(output.finish(None), ("ab\n[3 bytes left out]\nfg".to_owned(), 3));
/// ```
#[derive(Debug)]
pub struct Clipper {
    half_bytes: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped_bytes: u64,
}

impl Clipper {
    /// Keeps about `bytes_max`.
    pub fn new(bytes_max: usize) -> Self {
        let half_bytes = bytes_max.div_ceil(2);
        Self { half_bytes, start: Vec::new(), end: VecDeque::new(), dropped_bytes: 0 }
    }

    /// Takes the next piece of the stream.
    pub fn push(&mut self, bytes: &[u8]) {
        let kept_max = self.half_bytes + MARGIN_BYTES;
        let (start, rest) = bytes.split_at(bytes.len().min(kept_max - self.start.len()));
        self.start.extend(start);
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(kept_max);
        self.end.drain(..excess);
        self.dropped_bytes += excess as u64;
    }

    /// The text, and how many bytes are missing from its middle.
    pub fn finish(mut self, secrets: Option<&Secrets>) -> (String, u64) {
        let secrets = secrets.cloned().unwrap_or_default();
        if self.dropped_bytes == 0 {
            self.start.extend(self.end);
            let whole = secrets.redact_bytes(&self.start);
            if whole.len() <= self.half_bytes.saturating_mul(2) {
                return (String::from_utf8_lossy(&whole).into_owned(), 0);
            }
            let end = &whole[whole.len() - self.half_bytes..];
            return join_bytes(&whole[..self.half_bytes], end, whole.len() as u64);
        }
        let start = secrets.redact_bytes(&self.start);
        let end = secrets.redact_bytes(self.end.make_contiguous());
        // A secret at the inner edge of a margin is torn, so a margin is never shown.
        let shown = |part: &[u8]| part.len().saturating_sub(MARGIN_BYTES).min(self.half_bytes);
        let total_bytes = (start.len() + end.len()) as u64 + self.dropped_bytes;
        join_bytes(&start[..shown(&start)], &end[end.len() - shown(&end)..], total_bytes)
    }
}

/// Joins the two ends of a text, without the characters that the cuts tore.
fn join_bytes(start: &[u8], end: &[u8], total_bytes: u64) -> (String, u64) {
    let torn_start = start.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    let torn_end = end.iter().take(3).take_while(|byte| *byte & 0xC0 == 0x80).count();
    let start = &start[..start.len() - torn_start];
    let end = &end[torn_end..];
    let left_out = total_bytes - (start.len() + end.len()) as u64;
    (join(&String::from_utf8_lossy(start), left_out, &String::from_utf8_lossy(end)), left_out)
}

/// `text` on one line of at most `chars_max` characters, ending in `…` if it was cut.
///
/// ```
/// assert_eq!(tole_core::text::headline(" fix\n the  build", 9), "fix the…");
/// ```
pub fn headline(text: &str, chars_max: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let mut line: Vec<char> =
        words.flat_map(str::chars).take(chars_max.saturating_add(1)).collect();
    if line.len() > chars_max {
        line.truncate(chars_max.saturating_sub(1));
        line.pop_if(|last| *last == ' ');
        line.push('…');
    }
    line.into_iter().collect()
}

/// A span of time, as a person reads it.
///
/// ```
/// let shown = [20, 1_250, 90_000, 7_260_000].map(tole_core::text::duration);
/// assert_eq!(shown, ["20 ms", "1.2 s", "1 min 30 s", "2 h 1 min"]);
/// ```
pub fn duration(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{}.{} s", ms / 1000, ms % 1000 / 100),
        60_000..3_600_000 => format!("{} min {} s", ms / 60_000, ms % 60_000 / 1000),
        _ => format!("{} h {} min", ms / 3_600_000, ms % 3_600_000 / 60_000),
    }
}

//! Short text for people and models. No character is split.

use std::borrow::Cow;

pub use crate::clipper::{Clipped, Clipper};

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
    format!("{}\n[{} bytes left out]\n{}", &text[..start], end - start, &text[end..]).into()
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

//! What the start of a line makes of it.

use super::flow::Flow;
use crate::Style;

/// Whether the start of a line could still turn out to be a marker, a rule or a fence.
pub(super) fn is_undecided(line: &str) -> bool {
    let is_marker = |c: char| c.is_ascii_digit() || " \t-+*_#>.)`~[]xX".contains(c);
    fence(line).is_some() || line.chars().all(is_marker)
}

/// The marker and the language of a line that opens a code block.
pub(super) fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|c| matches!(c, '`' | '~'))?;
    let info = line.trim_start_matches(mark);
    let marker = &line[..line.len() - info.len()];
    (marker.len() >= 3 && !info.contains('`')).then_some((marker, info.trim()))
}

pub(super) fn is_rule(line: &str) -> bool {
    ['-', '*', '_']
        .into_iter()
        .any(|mark| line.chars().all(|c| c == mark || c == ' ') && line.matches(mark).count() >= 3)
}

/// Writes the line's markers, and returns its flow, its look and its text.
pub(super) fn begin<'a>(
    line: &'a str,
    style: Style,
    width: usize,
    out: &mut String,
) -> (Flow, &'static str, &'a str) {
    let mut hang = String::new();
    let mut indent = 0;
    let mut look = "";
    let mut rest = line;
    let mut in_item = false;
    // Markers may take half of a row. Any more are text.
    while indent < width / 2 {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let hashes = rest.bytes().take_while(|byte| *byte == b'#').count();
        let (shown, taken) = match rest.as_bytes() {
            [b' ', ..] => (" ".to_owned(), 1),
            [b'\t', ..] => ("    ".to_owned(), 1),
            // `>= 3` and `>>>` are not quotes.
            [b'>', b' ', ..] | [b'>'] => {
                let bar = style.dim("│ ");
                *out += &bar;
                hang += &bar;
                indent += 2;
                rest = rest.get(2..).unwrap_or("");
                continue;
            }
            [b'-' | b'*' | b'+', b' ', ..] if !in_item => (style.cyan("•") + " ", 2),
            _ if (1..=9).contains(&digits)
                && !in_item
                && [". ", ") "].iter().any(|end| rest[digits..].starts_with(end)) =>
            {
                (style.cyan(&rest[..=digits]) + " ", digits + 2)
            }
            _ if (1..=6).contains(&hashes) && rest[hashes..].starts_with(' ') => {
                look = if hashes <= 2 { "1;35" } else { "1" };
                rest = rest[hashes..].trim_start();
                break;
            }
            _ => break,
        };
        let columns = console::measure_text_width(&shown);
        in_item |= taken > 1;
        *out += &shown;
        hang += &" ".repeat(columns);
        indent += columns;
        rest = &rest[taken..];
    }
    (Flow::new(style, width, hang, indent), look, rest)
}

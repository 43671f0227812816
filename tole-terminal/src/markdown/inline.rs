//! Emphasis, code and links within a line.

use std::ops::Range;

use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::safe_line;

/// Text with one look.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) text: String,
    /// Graphic rendition codes, joined by `;`.
    pub(super) codes: String,
}

/// The spans of a piece of one line.
pub(super) struct Inline {
    pub(super) spans: Vec<Span>,
    /// It holds a marker that later text may close.
    pub(super) open: bool,
}

impl Span {
    pub(super) fn new(text: impl Into<String>, codes: &str) -> Self {
        Self { text: text.into(), codes: codes.into() }
    }
}

/// Parses `text`, which has no line break. `base` is the look of the line.
pub(super) fn parse(text: &str, base: &str) -> Inline {
    let text = text.replace('\t', "    ");
    if !text.contains(['*', '_', '`', '~', '[', '\\', '&', '<']) {
        return Inline { spans: vec![Span::new(text, base)], open: false };
    }
    // A word in front keeps the parser from taking the piece for the start of a block.
    const LEAD: &str = "x ";
    let source = format!("{LEAD}{text}");
    let mut looks = vec![base];
    let mut spans = Vec::new();
    let mut links = Vec::new();
    let mut literal = String::new();
    for (event, range) in Parser::new_ext(&source, Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        let mut add = |text: &str, look: &str| {
            let codes: Vec<_> = looks.iter().chain([&look]).filter(|c| !c.is_empty()).collect();
            let codes = codes.into_iter().copied().collect::<Vec<_>>().join(";");
            // An entity such as `&#27;` turns into a control code only here.
            spans.push(Span { text: safe_line(text).into_owned(), codes });
        };
        let marker = literal_marker(&source, range.clone());
        match (event, marker) {
            (Event::Text(text) | Event::InlineHtml(text), _) => {
                literal += &text;
                add(
                    if range.start == 0 { text.get(LEAD.len()..).unwrap_or("") } else { &text },
                    "",
                );
            }
            (Event::Code(code), _) => add(&code, "36"),
            (Event::Start(Tag::Strong) | Event::End(TagEnd::Strong), Some(marker)) => {
                add(&marker.repeat(2), "");
            }
            (
                Event::Start(Tag::Emphasis | Tag::Strikethrough)
                | Event::End(TagEnd::Emphasis | TagEnd::Strikethrough),
                Some(marker),
            ) => add(marker, ""),
            (Event::Start(Tag::Strong), _) => looks.push("1"),
            (Event::Start(Tag::Emphasis), _) => looks.push("3"),
            (Event::Start(Tag::Strikethrough), _) => looks.push("9"),
            (
                Event::Start(
                    Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. },
                ),
                _,
            ) => {
                let names_itself = source[range].starts_with(&format!("[{dest_url}]"));
                links.push((link_type == LinkType::Inline && !names_itself).then_some(dest_url));
                looks.push("4");
            }
            (Event::End(TagEnd::Link | TagEnd::Image), _) => {
                looks.pop();
                if let Some(Some(url)) = links.pop() {
                    spans.push(Span::new(format!(" ({})", safe_line(&url)), "2"));
                }
            }
            (Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough), _) => {
                looks.pop();
            }
            _ => {}
        }
    }
    Inline { spans, open: may_close(&literal) }
}

/// The marker of an emphasis that is surely not meant as one: the stars of `2*3*4` and of
/// `src/**/*.rs`, the underscores of `__init__`, the tildes of `~/a:~/b`.
fn literal_marker(source: &str, range: Range<usize>) -> Option<&'static str> {
    let glued = |c: char| c.is_ascii_alphanumeric() || c == '/';
    let before = &source[..range.start];
    let after = &source[range.end..];
    match &source.as_bytes()[range] {
        [b'*', ..] if before.ends_with(glued) => Some("*"),
        [b'*', b'.' | b'/', ..] => Some("*"),
        [b'*', second, ..] if *second != b'*' && after.starts_with(glued) => Some("*"),
        all @ [b'_', b'_', ..] if !all.contains(&b' ') => Some("_"),
        [b'~', second, ..] if *second != b'~' => Some("~"),
        _ => None,
    }
}

fn may_close(literal: &str) -> bool {
    let opens = |word: &str| {
        let word = word.trim_start_matches(|c: char| !c.is_ascii_alphanumeric() && !is_marker(c));
        word.len() > 1 && word.starts_with(is_marker)
    };
    literal.contains('`')
        || literal.contains("**")
        || literal.rfind('[') > literal.rfind(']')
        || literal.split(' ').any(opens)
}

fn is_marker(c: char) -> bool {
    matches!(c, '*' | '_' | '~')
}

//! The pieces of a page. All recorded text is escaped and none of it reaches an attribute; the
//! page's content security policy is a second guard.

use std::io::{self, Write};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, html};

use super::report::visible;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"#;
const STYLE: &str = include_str!("page.css");

/// Everything up to the end of the heading, inside an open `header`.
pub(crate) fn begin_page(title: &str, out: &mut dyn Write) -> io::Result<()> {
    let title = escape(title);
    writeln!(out, "{HEAD}<title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>")?;
    writeln!(out, "<header>\n<h1>{title}</h1>")
}

/// A row of figures, each with its label and the class of its colour.
pub(crate) fn tiles(figures: &[(String, &str, &str)], out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<ul class=\"tiles\">")?;
    for (figure, label, class) in figures {
        write!(out, "<li class=\"{class}\"><b>{}</b> {label}</li>", escape(figure))?;
    }
    writeln!(out, "</ul>")
}

/// `title` and `body` are HTML.
pub(crate) fn fold(title: &str, open: bool, body: &str, out: &mut dyn Write) -> io::Result<()> {
    let open = if open { " open" } else { "" };
    write!(out, "<details{open}><summary>{title}</summary><pre>\n{body}</pre></details>")
}

pub(super) fn coloured(diff: &str) -> String {
    // Before the first hunk, `---` and `+++` name the file.
    let mut in_hunk = !diff.starts_with("--- ");
    let colour = |line: &str| {
        in_hunk |= line.starts_with("@@");
        let class = match line.as_bytes().first() {
            Some(b'+') if in_hunk => "added",
            Some(b'-') if in_hunk => "removed",
            Some(b' ') | None => "same",
            _ => "hunk",
        };
        format!("<span class=\"{class}\">{}\n</span>", escape(line))
    };
    diff.lines().map(colour).collect()
}

/// Markdown as HTML, in which HTML is text, and a link or an image is its words and its address.
pub(super) fn rendered(markdown: &str) -> String {
    let markdown = visible(markdown);
    let mut addresses = Vec::new();
    let inert = |event| match event {
        // An entity can spell a character that `visible` has not seen.
        Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
            Event::Text(visible(&text).into())
        }
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            addresses.push(dest_url);
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::Text(format!(" ({})", visible(&addresses.pop().unwrap_or("".into()))).into())
        }
        Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::SoftBreak => Event::HardBreak,
        event => event,
    };
    let mut page = String::new();
    html::push_html(&mut page, Parser::new_ext(&markdown, Options::ENABLE_TABLES).map(inert));
    page
}

pub(crate) fn escape(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

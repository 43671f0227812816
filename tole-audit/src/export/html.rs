//! The timeline as one page. All recorded text is escaped and none of it reaches an attribute; the
//! page's content security policy is a second guard.

use std::io::{self, Write};

use super::{Report, report::visible};
use crate::{Block, Error, Row, Tone};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"#;
const STYLE: &str = include_str!("page.css");
/// Anything longer starts folded.
const UNFOLDED_LINES_MAX: usize = 12;
const UNFOLDED_BYTES_MAX: usize = 1200;

pub(super) fn write(report: &Report<'_>, out: &mut dyn Write) -> Result<(), Error> {
    let title = escape(&report.title);
    writeln!(out, "{HEAD}<title>{title}</title>\n<style>\n{STYLE}</style>\n</head>\n<body>")?;
    writeln!(out, "<header>\n<h1>{title}</h1>\n<dl>")?;
    for (label, value) in &report.facts {
        writeln!(out, "<dt>{label}</dt><dd>{}</dd>", escape(value))?;
    }
    let tone = if report.sound { "good" } else { "bad" };
    writeln!(out, "</dl>\n<p class=\"verdict {tone}\">{}</p>", escape(&report.verdict))?;
    writeln!(out, "</header>\n<main>")?;
    let mut day = String::new();
    report.each_row(|row| {
        let (date, time) = row.at.split_once('T').unwrap_or(("", &row.at));
        if !date.is_empty() && date != day {
            date.clone_into(&mut day);
            writeln!(out, "<h2>{} (UTC)</h2>", escape(date))?;
        }
        write_row(row, time.get(..8).unwrap_or(time), out)
    })?;
    Ok(writeln!(out, "</main>\n</body>\n</html>")?)
}

fn write_row(row: &Row, time: &str, out: &mut dyn Write) -> io::Result<()> {
    let tone = match row.tone {
        Tone::Person => "person",
        Tone::Model => "model",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
        Tone::Quiet => "quiet",
    };
    write!(out, "<article class=\"{tone}\"><div class=\"when\">")?;
    if let seq @ 1.. = row.seq {
        write!(out, "<a id=\"seq-{seq}\" href=\"#seq-{seq}\">{seq}</a> {}", escape(time))?;
    }
    write!(out, "</div><div class=\"what\"><p><b>{}</b> ", escape(&row.label))?;
    if let Some(risk) = row.risk {
        write!(out, "<span class=\"tier {risk}\">{risk}</span> ")?;
    }
    write!(out, "{}</p>", escape(&row.detail))?;
    for block in &row.blocks {
        match block {
            Block::Said { text } => {
                write!(out, "<div class=\"said\" dir=\"auto\">{}</div>", escape(text.trim_end()))?;
            }
            Block::Call { tool, arguments } => {
                let title = format!("calls <code>{}</code>", escape(tool));
                fold(&title, is_short(arguments), &escape(arguments), out)?;
            }
            Block::Output { text } => {
                let title = match text.lines().count() {
                    1 => "1 line".into(),
                    lines => format!("{lines} lines"),
                };
                fold(&title, is_short(text), &escape(text), out)?;
            }
            Block::Diff { text } => fold("diff", true, &coloured(text), out)?,
            Block::Aside { title, text } => fold(&escape(title), false, &escape(text), out)?,
        }
    }
    writeln!(out, "</div></article>")
}

fn is_short(text: &str) -> bool {
    text.len() <= UNFOLDED_BYTES_MAX && text.lines().count() <= UNFOLDED_LINES_MAX
}

/// `title` and `body` are HTML.
fn fold(title: &str, open: bool, body: &str, out: &mut dyn Write) -> io::Result<()> {
    let open = if open { " open" } else { "" };
    write!(out, "<details{open}><summary>{title}</summary><pre>\n{body}</pre></details>")
}

fn coloured(diff: &str) -> String {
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

fn escape(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

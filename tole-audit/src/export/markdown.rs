//! The timeline as Markdown. Nothing that was recorded can pose as a heading of the export, hold
//! live HTML or load an image.

use std::io::{self, Write};

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::{Report, report::visible};
use crate::{Block, Error, Row, Tone};

pub(super) fn write(report: &Report<'_>, out: &mut dyn Write) -> Result<(), Error> {
    writeln!(out, "# {}\n", inline(&report.title))?;
    for (label, value) in &report.facts {
        writeln!(out, "- {label}: {}", inline(value))?;
    }
    writeln!(out, "- {}", inline(&report.verdict))?;
    report.each_row(|row| write_row(row, out))
}

fn write_row(row: &Row, out: &mut dyn Write) -> io::Result<()> {
    let label = inline(&row.label);
    match row.tone {
        Tone::Person | Tone::Model => write!(out, "\n## {label}\n\n")?,
        _ => write!(out, "\n**{label}** · ")?,
    }
    let place = (row.seq > 0).then(|| format!("seq {} · {}", row.seq, inline(&row.at)));
    let detail = Some(inline(&row.detail)).filter(|detail| !detail.is_empty());
    let parts = [place, row.risk.map(|risk| format!("`{risk}`")), detail];
    writeln!(out, "{}", parts.into_iter().flatten().collect::<Vec<_>>().join(" · "))?;
    for block in &row.blocks {
        match block {
            Block::Said { text } => quote(text, out)?,
            Block::Call { tool, arguments, .. } => {
                writeln!(out, "\nCalls {}:", inline(tool))?;
                fence("json", arguments, out)?;
            }
            Block::Output { text } => fence("text", text, out)?,
            Block::Diff { text } => fence("diff", text, out)?,
            Block::Aside { title, text } => {
                writeln!(out, "\nThe {title}:")?;
                fence("text", text, out)?;
            }
        }
    }
    Ok(())
}

/// Text on one line that no renderer takes for markup.
pub(crate) fn inline(text: &str) -> String {
    let chars: Vec<char> = visible(text).replace('\n', " ").chars().collect();
    let mut escaped = String::new();
    for (i, &c) in chars.iter().enumerate() {
        let in_word = || {
            let is_letter = |i| chars.get(i).is_some_and(|c: &char| c.is_alphanumeric());
            is_letter(i.wrapping_sub(1)) && is_letter(i + 1)
        };
        if "\\`*[]<>&#~$".contains(c) || c == '_' && !in_word() {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// A message keeps its own Markdown inside a quote, whose end closes whatever it left open.
fn quote(text: &str, out: &mut dyn Write) -> io::Result<()> {
    let quoted: String = visible(text).lines().flat_map(|line| ["> ", line, "\n"]).collect();
    // A table splits a code span at `|`, so the two dialects can disagree on what is HTML.
    let inert = [Options::empty(), Options::ENABLE_TABLES].into_iter().all(|options| {
        let mut events = Parser::new_ext(&quoted, options);
        // A definition would reach into other messages.
        let defines = events.reference_definitions().iter().next().is_some();
        !defines && events.all(|event| is_inert(&event))
    });
    if inert { write!(out, "\n{quoted}") } else { fence("text", text, out) }
}

fn is_inert(event: &Event<'_>) -> bool {
    match event {
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => false,
        Event::Start(Tag::Link { dest_url, .. }) => {
            !dest_url.contains(':')
                || ["http://", "https://"].iter().any(|s| dest_url.starts_with(s))
        }
        _ => true,
    }
}

fn fence(language: &str, text: &str, out: &mut dyn Write) -> io::Result<()> {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    writeln!(out, "\n{fence}{language}\n{}\n{fence}", visible(text).trim_end_matches('\n'))
}

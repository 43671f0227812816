//! A session as one page: a summary, and then its messages, with one card for each call.

use std::{
    collections::{BTreeSet, HashSet, VecDeque},
    io::{self, Write},
};

use serde_json::Value;
use tole_core::{CallId, Risk, text::headline};

use super::{
    Report,
    markup::{begin_page, coloured, escape, fold, rendered, tiles},
};
use crate::{Block, Error, Row, Tone};

/// Anything longer starts folded.
const UNFOLDED_LINES_MAX: usize = 12;
const UNFOLDED_BYTES_MAX: usize = 1200;
const FILES_LISTED_MAX: usize = 200;
/// The style sheet hides what a choice leaves out, so the page needs no script.
const FILTER: &str = r#"<nav>Show
<label><input type="radio" name="show" id="main" checked> Conversation</label>
<label><input type="radio" name="show" id="calls"> Calls</label>
<label><input type="radio" name="show" id="flagged"> What needs a look</label>
<label><input type="radio" name="show" id="all"> Everything</label>
</nav>"#;

/// A call, and the rows about it so far.
struct Card {
    id: CallId,
    tool: String,
    arguments: String,
    rows: Vec<Row>,
}

pub(super) fn write(report: &Report<'_>, out: &mut dyn Write) -> Result<(), Error> {
    begin_page(&report.title, out)?;
    summarize(report, out)?;
    writeln!(out, "<dl>")?;
    for (label, value) in &report.facts {
        writeln!(out, "<dt>{label}</dt><dd>{}</dd>", escape(value))?;
    }
    let tone = if report.sound { "good" } else { "bad" };
    writeln!(out, "</dl>\n<p class=\"verdict {tone}\">{}</p>", escape(&report.verdict))?;
    writeln!(out, "{FILTER}\n</header>\n<main>")?;
    let mut day = String::new();
    let mut cards = VecDeque::<Card>::new();
    report.each_row(|row| {
        let date = row.at.split_once('T').map_or("", |(date, _)| date);
        if !date.is_empty() && date != day {
            date.clone_into(&mut day);
            writeln!(out, "<h2>{} (UTC)</h2>", escape(date))?;
        }
        if let Some(place) = cards.iter().position(|card| Some(&card.id) == row.call.as_ref()) {
            cards[place].rows.push(row.clone());
            let finished = row.status.and_then(|_| cards.remove(place));
            return finished.iter().try_for_each(|card| write_card(card, out));
        }
        for block in &row.blocks {
            if let Block::Call { id, tool, arguments } = block.clone() {
                cards.push_back(Card { id, tool, arguments, rows: Vec::new() });
            }
        }
        write_row(row, out)
    })?;
    cards.iter().try_for_each(|card| write_card(card, out))?;
    Ok(writeln!(out, "</main>\n</body>\n</html>")?)
}

fn summarize(report: &Report<'_>, out: &mut dyn Write) -> Result<(), Error> {
    use tole_core::CallStatus::{Denied, Unknown};

    let mut counts = [0_u64; 5];
    let mut files = BTreeSet::new();
    let mut unanswered = HashSet::new();
    report.each_row(|row| {
        if row.label == "started" && row.risk > Some(Risk::ReadOnly) {
            unanswered.insert(row.call.clone());
        } else if row.status.is_some() {
            unanswered.remove(&row.call);
        }
        let counted = [
            row.tone == Tone::Person,
            row.status.is_some(),
            row.label == "started" && row.risk == Some(Risk::Destructive),
            row.status == Some(Denied),
            row.status == Some(Unknown),
        ];
        counts.iter_mut().zip(counted).for_each(|(count, is_one)| *count += u64::from(is_one));
        files.extend(row.files.iter().cloned());
        Ok(())
    })?;
    let [messages, calls, destructive, denied, unknown] = counts;
    let unanswered = unanswered.len() as u64;
    let tile =
        |count: u64, label, class| (count.to_string(), label, if count > 0 { class } else { "" });
    let figures = [
        tile(messages, "messages", ""),
        tile(calls + unanswered, "calls", ""),
        tile(files.len() as u64, "files changed", ""),
        tile(destructive, "Destructive", "bad"),
        tile(denied, "denied", "warning"),
        tile(unknown + unanswered, "outcome unknown", "warning"),
    ];
    tiles(&figures, out)?;
    if !files.is_empty() {
        let more = (files.len() > FILES_LISTED_MAX).then(|| "…".to_owned());
        let names: Vec<_> = files.into_iter().take(FILES_LISTED_MAX).chain(more).collect();
        fold("Files changed", false, &escape(&names.join("\n")), out)?;
    }
    Ok(())
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Person => "person",
        Tone::Model => "model",
        Tone::Good => "good",
        Tone::Warning => "warning",
        Tone::Bad => "bad",
        Tone::Quiet => "quiet",
    }
}

fn is_flagged(row: &Row) -> bool {
    matches!(row.tone, Tone::Warning | Tone::Bad) || row.risk == Some(Risk::Destructive)
}

fn begin_article(classes: &str, row: Option<&Row>, out: &mut dyn Write) -> io::Result<()> {
    write!(out, "<article class=\"{classes}\"><div class=\"when\">")?;
    if let Some(Row { seq: seq @ 1.., at, .. }) = row {
        let time = at.get(11..19).unwrap_or(at);
        write!(out, "<a id=\"seq-{seq}\" href=\"#seq-{seq}\">{seq}</a> {}", escape(time))?;
    }
    write!(out, "</div><div class=\"what\">")
}

fn write_row(row: &Row, out: &mut dyn Write) -> io::Result<()> {
    let has_words = row.blocks.iter().any(|block| matches!(block, Block::Said { .. }));
    let kind = match row.tone {
        _ if is_flagged(row) => " flagged",
        Tone::Quiet => " minor",
        Tone::Model if !has_words => " minor",
        _ => "",
    };
    begin_article(&format!("{}{kind}", class(row.tone)), Some(row), out)?;
    writeln!(out, "<p><b>{}</b> {}</p>", escape(&row.label), escape(&row.detail))?;
    write_blocks(row, out)?;
    writeln!(out, "</div></article>")
}

fn write_card(card: &Card, out: &mut dyn Write) -> io::Result<()> {
    let flagged = card.rows.iter().find(|row| is_flagged(row) && row.tone != Tone::Quiet);
    let tone = flagged.or(card.rows.last()).map_or(Tone::Warning, |row| row.tone);
    let lacks_result = card.rows.last().is_none_or(|row| row.status.is_none());
    let flag = if lacks_result || card.rows.iter().any(is_flagged) { " flagged" } else { "" };
    begin_article(&format!("{} card{flag}", class(tone)), card.rows.last(), out)?;
    write!(out, "<h3>{} ", escape(&card.tool))?;
    if let Some(risk) = card.rows.iter().find_map(|row| row.risk) {
        write!(out, "<span class=\"tier {risk}\">{risk}</span> ")?;
    }
    let fields: Value = card.arguments.parse().unwrap_or_default();
    let subject = ["command", "path", "url", "query"].iter().find_map(|key| fields[key].as_str());
    write!(out, "<code>{}</code></h3>", escape(&headline(subject.unwrap_or_default(), 300)))?;
    let arguments = if fields.is_object() { format!("{fields:#}") } else { card.arguments.clone() };
    fold("arguments", subject.is_none() && is_short(&arguments), &escape(&arguments), out)?;
    for row in &card.rows {
        let is_minor = row.tone == Tone::Quiet && row.status.is_none();
        let classes = format!("{}{}", class(row.tone), if is_minor { " minor" } else { "" });
        write!(
            out,
            "<p class=\"{classes}\"><b>{}</b> {}</p>",
            escape(&row.label),
            escape(&row.detail)
        )?;
        write_blocks(row, out)?;
    }
    if lacks_result {
        write!(out, "<p class=\"warning\"><b>no result yet</b></p>")?;
    }
    writeln!(out, "</div></article>")
}

fn write_blocks(row: &Row, out: &mut dyn Write) -> io::Result<()> {
    row.blocks.iter().try_for_each(|block| match block {
        Block::Said { text } if row.tone == Tone::Model => {
            write!(out, "<div class=\"reply\" dir=\"auto\">{}</div>", rendered(text))
        }
        Block::Said { text } => {
            write!(out, "<div class=\"said\" dir=\"auto\">{}</div>", escape(text.trim_end()))
        }
        Block::Call { .. } => Ok(()),
        Block::Output { text } => {
            let title = match text.lines().count() {
                1 => "1 line".into(),
                lines => format!("{lines} lines"),
            };
            fold(&title, is_short(text), &escape(text), out)
        }
        Block::Diff { text } => fold("diff", true, &coloured(text), out),
        Block::Aside { title, text } => fold(&escape(title), false, &escape(text), out),
    })
}

fn is_short(text: &str) -> bool {
    text.len() <= UNFOLDED_BYTES_MAX && text.lines().count() <= UNFOLDED_LINES_MAX
}

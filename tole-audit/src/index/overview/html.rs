//! An overview as one page.

use std::io::{self, Write};

use super::{
    gather::{Overview, Section, text},
    sections::Group,
};
use crate::export::markup::{begin_page, escape, fold, tiles};

/// A cell of more characters may wrap.
const SHORT_CHARS_MAX: usize = 24;

pub(super) fn write(overview: &Overview, out: &mut dyn Write) -> io::Result<()> {
    begin_page(&overview.title, out)?;
    let tile =
        |(figure, label, is_flagged)| (figure, label, if is_flagged { "warning" } else { "" });
    tiles(&overview.figures().into_iter().map(tile).collect::<Vec<_>>(), out)?;
    for damage in &overview.damage {
        writeln!(out, "<p class=\"verdict bad\">Damage: {}</p>", escape(damage))?;
    }
    if overview.damage.is_empty() {
        writeln!(out, "<p class=\"verdict good\">Every session verified.</p>")?;
    }
    writeln!(out, "<p class=\"made\">{}</p>\n</header>\n<main>", overview.made)?;
    for group in Group::ALL {
        writeln!(out, "<section>\n<h2>{}</h2>", group.title())?;
        for section in overview.sections.iter().filter(|section| section.group == group) {
            write_section(section, out)?;
        }
        writeln!(out, "</section>")?;
    }
    writeln!(out, "</main>\n</body>\n</html>")
}

fn write_section(section: &Section, out: &mut dyn Write) -> io::Result<()> {
    let Section { title, count, rows, .. } = section;
    match count {
        0 => writeln!(out, "<h3>{title}: none</h3>")?,
        _ if section.group == Group::Spending => writeln!(out, "<h3>{title}</h3>")?,
        _ => writeln!(out, "<h3>{title}: {count}</h3>")?,
    }
    if !rows.is_empty() {
        write_table(section, out)?;
    }
    if *count > rows.len() {
        writeln!(out, "<p>These are the first {} of {count}. The SQL gives all.</p>", rows.len())?;
    }
    fold("SQL", false, &escape(&section.sql), out)
}

/// A table of spending is also a bar chart, of its tokens and of its cost.
fn write_table(section: &Section, out: &mut dyn Write) -> io::Result<()> {
    let largest = |place: usize| {
        let is_charted = ["tokens", "cost"].contains(&&*section.columns[place]);
        let values = section.rows.iter().filter_map(|row| row[place].as_f64());
        values.reduce(f64::max).filter(|largest| is_charted && *largest > 0.0)
    };
    let scales: Vec<_> = (0..section.columns.len()).map(largest).collect();
    write!(out, "<div class=\"table\"><table>\n<tr>")?;
    for (name, scale) in section.columns.iter().zip(&scales) {
        let span = if scale.is_some() { " colspan=\"2\"" } else { "" };
        write!(out, "<th{span}>{}</th>", escape(&name.replace('_', " ")))?;
    }
    for row in &section.rows {
        write!(out, "</tr>\n<tr>")?;
        for (cell, scale) in row.iter().zip(&scales) {
            let text = text(cell);
            let class = if text.chars().count() > SHORT_CHARS_MAX { "long" } else { "short" };
            write!(out, "<td class=\"{class}\">{}</td>", escape(&text))?;
            if let Some(scale) = scale {
                let percent = (100.0 * cell.as_f64().unwrap_or(0.0) / scale).max(0.0);
                let bar = format!("<rect width=\"{percent:.1}%\" height=\"100%\" rx=\"2\"/>");
                write!(out, "<td class=\"bar\"><svg aria-hidden=\"true\">{bar}</svg></td>")?;
            }
        }
    }
    writeln!(out, "</tr>\n</table></div>")
}

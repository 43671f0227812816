//! Tables. Their rows are held until the last, because any of them may widen a column.

use console::{Alignment, measure_text_width, pad_str};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::{
    flow::Flow,
    inline::{self, Span},
};
use crate::Style;

const GAP: &str = " │ ";
/// Below this many columns for each cell, a table is shown as a list of records.
const CELL_WIDTH_MIN: usize = 6;

type Cell = Vec<Span>;

/// `None` if the rows are no table, because the second does not mark the first as a heading.
pub(super) fn render(rows: &[String], style: Style, width: usize) -> Option<String> {
    let [heading, marks, body @ ..] = rows else { return None };
    let alignments: Vec<_> = split(marks).iter().map(|m| alignment(m)).collect::<Option<_>>()?;
    let cells = |row: &str, look| -> Vec<Cell> {
        split(row).iter().map(|cell| inline::parse(cell, look).spans).collect()
    };
    let mut table = vec![cells(heading, "1")];
    table.extend(body.iter().map(|row| cells(row, "")));
    let mut widths = vec![1; table.iter().map(Vec::len).max()?];
    for row in &table {
        for (cell, most) in row.iter().zip(&mut widths) {
            *most = cell.iter().map(|span| span.text.width()).sum::<usize>().max(*most);
        }
    }
    let room = (width - 1).saturating_sub(GAP.width() * widths.len().saturating_sub(1));
    let taken = |cap: usize| widths.iter().map(|width| cap.min(*width)).sum::<usize>();
    let Some(cap) = (CELL_WIDTH_MIN..=room).rev().find(|cap| taken(*cap) <= room) else {
        return Some(records(&table, style, width));
    };
    let widths: Vec<_> = widths.iter().map(|width| cap.min(*width)).collect();

    let mut out = String::new();
    for (number, row) in table.iter().enumerate() {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(c, w)| wrap(c, style, *w)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0).max(1) {
            let padded = widths.iter().enumerate().map(|(column, width)| {
                let text = cells.get(column).and_then(|cell| cell.get(line));
                let alignment = alignments.get(column).copied().unwrap_or(Alignment::Left);
                pad_str(text.map_or("", String::as_str), *width, alignment, None)
            });
            out += padded.collect::<Vec<_>>().join(&style.dim(GAP)).trim_end();
            out.push('\n');
        }
        if number == 0 {
            let rule: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            out += &(style.dim(&rule.join("─┼─")) + "\n");
        }
    }
    Some(out)
}

fn split(row: &str) -> Vec<String> {
    // No control code gets this far, so one can stand in for an escaped bar.
    let row = row.trim().replace("\\|", "\0");
    let row = row.strip_prefix('|').unwrap_or(&row);
    let cells = row.strip_suffix('|').unwrap_or(row).split('|');
    cells.map(|cell| cell.trim().replace('\0', "|").replace("<br>", " ")).collect()
}

fn alignment(mark: &str) -> Option<Alignment> {
    let dashes = mark.trim_matches(':');
    let is_mark = !dashes.is_empty() && dashes.bytes().all(|byte| byte == b'-');
    is_mark.then(|| match (mark.starts_with(':'), mark.ends_with(':')) {
        (true, true) => Alignment::Center,
        (false, true) => Alignment::Right,
        _ => Alignment::Left,
    })
}

/// The cell's rows. A word that is wider than the cell is split.
fn wrap(cell: &Cell, style: Style, width: usize) -> Vec<String> {
    let mut run = 0;
    let mut spans = cell.clone();
    for span in &mut spans {
        let mut text = String::new();
        for c in span.text.chars() {
            let columns = c.width().unwrap_or(0);
            run = if c == ' ' || super::flow::stands_alone(c) { 0 } else { run + columns };
            if run > width {
                text.push(' ');
                run = columns;
            }
            text.push(c);
        }
        span.text = text;
    }
    let mut out = String::new();
    Flow::new(style, width + 1, String::new(), 0).write(&spans, &mut out);
    out.lines().filter(|line| measure_text_width(line) > 0).map(str::to_owned).collect()
}

fn records(table: &[Vec<Cell>], style: Style, width: usize) -> String {
    let mut records = Vec::new();
    for row in &table[1.min(table.len() - 1)..] {
        let mut out = String::new();
        for (column, cell) in row.iter().enumerate() {
            let mut flow = Flow::new(style, width, "  ".into(), 2);
            flow.column = 0;
            if let Some(name) = table[0].get(column).filter(|_| table.len() > 1) {
                flow.write(&[&name[..], &[Span::new(": ", "")]].concat(), &mut out);
            }
            flow.write(cell, &mut out);
            flow.end(&mut out);
        }
        records.push(out);
    }
    records.join("\n")
}

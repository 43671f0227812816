//! Columns that line up. On a terminal they are cut to fit; in a pipe nothing is.

use std::io::{self, Write};

use tole_terminal::{Style, safe_line};
use unicode_width::UnicodeWidthStr;

/// The widths come from this many rows. Later ones are printed as they come.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 4 << 20;
/// In a pipe, one huge cell must not pad every other row.
const PADDED_COLUMNS_MAX: usize = 80;
/// Cutting stops here even if lines then wrap.
const CUT_COLUMNS_MIN: usize = 8;
/// Cells that are cut shorter than this say too little for a query's answer.
const READABLE_COLUMNS_MIN: usize = 24;
/// Accents and joined emoji take several characters to a column.
const CHARS_PER_COLUMN_MAX: usize = 8;
const GAP: &str = "  ";

pub(crate) type Paint = fn(Style, &str) -> String;

pub(crate) struct Cell {
    text: String,
    right: bool,
    paint: Paint,
}

impl Cell {
    pub(crate) fn text(text: impl AsRef<str>) -> Self {
        Self { text: safe_line(text.as_ref()).into(), right: false, paint: |_, text| text.into() }
    }

    /// Aligned to the right, and never cut.
    pub(crate) fn number(number: impl ToString) -> Self {
        Self { right: true, ..Self::text(number.to_string()) }
    }

    pub(crate) fn painted(self, paint: Paint) -> Self {
        Self { paint, ..self }
    }
}

pub(crate) struct Table<W> {
    out: W,
    style: Style,
    held: Vec<Vec<Cell>>,
    held_bytes: usize,
    /// Rows are printed as records rather than have cells cut shorter than this.
    records_below: usize,
    layout: Option<Layout>,
}

enum Layout {
    Columns(Vec<usize>),
    /// Each cell on a line of its own, after its head.
    Records(Vec<String>),
}

impl<W: Write> Table<W> {
    pub(crate) fn new(out: W, style: Style, heads: &[impl AsRef<str>]) -> Self {
        let heads = heads.iter().map(|head| Cell::text(head).painted(Style::bold)).collect();
        Self { out, style, held: vec![heads], held_bytes: 0, records_below: 0, layout: None }
    }

    /// Where the terminal is too narrow for the columns, prints each row as a record instead.
    pub(crate) fn or_records(self) -> Self {
        Self { records_below: READABLE_COLUMNS_MIN, ..self }
    }

    pub(crate) fn row(&mut self, cells: Vec<Cell>) -> io::Result<()> {
        self.held_bytes += cells.iter().map(|cell| cell.text.len()).sum::<usize>();
        self.held.push(cells);
        let is_full = self.held.len() > MEASURED_ROWS || self.held_bytes > MEASURED_BYTES;
        if self.layout.is_some() || is_full { self.print_held() } else { Ok(()) }
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.print_held()?;
        self.out.flush()
    }

    fn measure(&mut self) -> Layout {
        let mut widths = Vec::new();
        let mut floors = Vec::new();
        for i in 0..self.held[0].len() {
            let column = || self.held.iter().filter_map(|row| row.get(i));
            let width = column().map(|cell| cell.text.width()).max().unwrap_or(0);
            let is_numeric = column().any(|cell| cell.right);
            self.held[0][i].right = is_numeric;
            widths.push(width);
            floors.push(if is_numeric { width.min(PADDED_COLUMNS_MAX) } else { CUT_COLUMNS_MIN });
        }
        let Some(room) = self.style.width() else {
            return Layout::Columns(widths.iter().map(|w| PADDED_COLUMNS_MAX.min(*w)).collect());
        };
        let room = room.saturating_sub(GAP.len() * widths.len().saturating_sub(1));
        let capped = |cap: usize| widths.iter().zip(&floors).map(move |(w, f)| *w.min(f.max(&cap)));
        let cap = (0..=room).rev().find(|cap| capped(*cap).sum::<usize>() <= room);
        if cap.unwrap_or(0) < self.records_below.min(room) && self.held.len() > 1 {
            return Layout::Records(
                self.held.remove(0).into_iter().map(|head| head.text).collect(),
            );
        }
        Layout::Columns(capped(cap.unwrap_or(0)).collect())
    }

    fn print_held(&mut self) -> io::Result<()> {
        let layout = self.layout.take().unwrap_or_else(|| self.measure());
        for row in self.held.drain(..) {
            let text = match &layout {
                Layout::Columns(widths) => line(row, widths, self.style),
                Layout::Records(heads) => record(row, heads, self.style),
            };
            writeln!(self.out, "{text}")?;
        }
        self.layout = Some(layout);
        Ok(())
    }
}

fn line(row: Vec<Cell>, widths: &[usize], style: Style) -> String {
    let mut line = String::new();
    for (Cell { mut text, right, paint }, &width) in row.into_iter().zip(widths) {
        if style.width().is_some() && !right {
            cut(&mut text, width);
        }
        let padding = " ".repeat(width.saturating_sub(text.width()));
        let text = paint(style, &text);
        line.extend(if right { [&padding, &text, GAP] } else { [&text, &padding, GAP] });
    }
    line.trim_end().to_owned()
}

fn record(row: Vec<Cell>, heads: &[String], style: Style) -> String {
    let indent = heads.iter().map(|head| head.width()).max().unwrap_or(0);
    let room = style.width().unwrap_or(0).saturating_sub(indent + GAP.len());
    let field = |(head, cell): (&String, Cell)| {
        let head = Cell::number(head).painted(Style::bold);
        line(vec![head, Cell { right: false, ..cell }], &[indent, room.max(CUT_COLUMNS_MIN)], style)
            + "\n"
    };
    heads.iter().zip(row).map(field).collect()
}

fn cut(text: &mut String, columns: usize) {
    if text.width() > columns {
        // A character's width can depend on those before it, so each prefix is measured whole.
        let starts = text.char_indices().take(columns * CHARS_PER_COLUMN_MAX).map(|(at, _)| at);
        let starts: Vec<_> = starts.collect();
        let end = starts[..starts.partition_point(|at| text[..*at].width() < columns)].last();
        text.truncate(end.copied().unwrap_or(0));
        text.push('…');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_text_cut_to_fit_and_numbers_whole() {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out, Style::coloured(24), &["", ""]);
        table.row(vec![Cell::text("日本語".repeat(9)), Cell::number(1_234_567_890)]).unwrap();
        table.row(vec![Cell::text("a\nb"), Cell::number(7)]).unwrap();
        table.finish().unwrap();
        let expected = "\n日本語日本…   1234567890\na\\nb                   7\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn cells_line_up_by_the_columns_that_they_fill() {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out, Style::coloured(11), &["", ""]);
        for text in ["語", "e\u{301}", "👩\u{200d}🔬", &"❤\u{fe0f}".repeat(5)] {
            table.row(vec![Cell::text(text), Cell::number(1)]).unwrap();
        }
        table.finish().unwrap();
        let shown = String::from_utf8(out).unwrap();
        assert_eq!(shown.lines().skip(1).map(str::width).collect::<Vec<_>>(), [11; 4], "{shown}");
    }

    #[test]
    #[cfg(feature = "sqlite")]
    fn too_many_columns_become_records() {
        let mut out = Vec::new();
        let mut table = Table::new(&mut out, Style::coloured(24), &["a", "bb"]).or_records();
        table.row(vec![Cell::text("x".repeat(20)), Cell::text("y".repeat(21))]).unwrap();
        table.finish().unwrap();
        let shown = String::from_utf8(out).unwrap().replace("\x1b[1m", "").replace("\x1b[0m", "");
        assert_eq!(shown, format!(" a  {}\nbb  {}…\n\n", "x".repeat(20), "y".repeat(19)));
    }
}

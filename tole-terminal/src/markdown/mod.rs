//! Markdown, rendered while it arrives.
//!
//! The meaning of the newest text may still change: `**bo` can become bold, and half a word can
//! outgrow its row. It is shown at once all the same, as a draft, and drawn again if need be.
//! A draft is never longer than a few rows and all else is final, so the work is linear.

mod block;
mod code;
mod flow;
mod inline;
mod table;

use std::{fmt, mem};

use code::Code;
use console::measure_text_width;
use flow::Flow;

use crate::{Style, column::Column, safe::SafeStream};

const DRAFT_BYTES_MAX: usize = 400;
const WIDTH_MIN: usize = 10;
/// A longer table is shown in parts, each with the heading.
const TABLE_ROWS_MAX: usize = 200;
const TABLE_ROW_BYTES_MAX: usize = 4096;
/// So little of a row is shown as a draft that a narrower window does not wrap it.
const TABLE_DRAFT_COLUMNS: usize = 30;

/// Turns the pieces of a Markdown text into what a terminal should be sent. With a style that has
/// no colour, the text is only made [`safe`](crate::safe).
///
/// ```
/// use tole_terminal::{Markdown, Style};
///
/// let mut markdown = Markdown::new(Style::coloured(80));
/// assert_eq!(markdown.push("Very **go"), "Very **go");
/// assert_eq!(markdown.push("od**"), "\x1b[5D\x1b[K \x1b[1mgood\x1b[0m");
/// assert_eq!(markdown.finish(), "\n");
/// ```
pub struct Markdown {
    style: Style,
    width: usize,
    source: SafeStream,
    /// What is not yet final of the current line. In code, the whole line.
    line: String,
    /// The flow and the look of the current line, once its markers are written.
    text: Option<(Flow, &'static str)>,
    code: Code,
    /// How much of a line of code was written for good, being too long for a draft.
    code_written: usize,
    /// Where text that the terminal wraps has left the cursor: long code, or any without colour.
    unwrapped: Column,
    table: Vec<String>,
    draft: Draft,
    /// Whether anything was written. Without colour: whether the last line is unfinished.
    begun: bool,
    /// A blank line is due, if anything follows.
    gap: bool,
}

/// What is on the screen after the final text.
#[derive(Default)]
struct Draft {
    text: String,
    from_column: usize,
    rows: usize,
    /// `None` if it cannot be known.
    to_column: Option<usize>,
}

impl Markdown {
    /// A renderer for one text, which begins at the start of a row.
    pub fn new(style: Style) -> Self {
        Self {
            style,
            width: style.width().unwrap_or(80).max(WIDTH_MIN),
            source: SafeStream::default(),
            line: String::new(),
            text: None,
            code: Code::default(),
            code_written: 0,
            unwrapped: Column::default(),
            table: Vec::new(),
            draft: Draft::default(),
            begun: false,
            gap: false,
        }
    }

    /// A whole text at once.
    pub fn render(text: &str, style: Style) -> String {
        let mut markdown = Self::new(style);
        // With its last line ended, nothing is left as a draft.
        markdown.push(&format!("{}\n", text.trim_end())) + &markdown.finish()
    }

    /// Takes the next piece, and returns what to write.
    pub fn push(&mut self, piece: &str) -> String {
        let piece = self.source.push(piece);
        if !self.style.is_coloured() {
            self.begun = piece.chars().last().map_or(self.begun, |last| last != '\n');
            self.unwrapped.advance(&piece, self.width);
            return piece;
        }
        let mut out = String::new();
        for part in piece.split_inclusive('\n') {
            self.line += part.strip_suffix('\n').unwrap_or(part);
            if part.ends_with('\n') {
                self.end_line(&mut out);
            }
        }
        let draft =
            if self.code.is_open() { self.draft_code(&mut out) } else { self.draft_text(&mut out) };
        self.redraw(out, draft)
    }

    /// Returns the rest, which leaves the cursor at the start of a row.
    pub fn finish(mut self) -> String {
        if !self.style.is_coloured() {
            return if self.begun { "\n" } else { "" }.into();
        }
        let mut out = String::new();
        if !self.line.is_empty() || self.text.is_some() {
            self.end_line(&mut out);
        }
        self.end_table(&mut out);
        self.redraw(out, Draft::default())
    }

    /// Goes on at another width, and returns what to write. The terminal may have wrapped a draft
    /// anew, and then there is no telling where it begins: it stays as it is.
    pub fn resize(&mut self, width: usize) -> String {
        let width = width.max(WIDTH_MIN);
        let mut out = String::new();
        if mem::replace(&mut self.width, width) == width || !self.style.is_coloured() {
            return out;
        }
        let has_moved = self.draft.rows > 0 || self.draft.to_column.is_none_or(|end| end >= width);
        if let Some((flow, look)) = &mut self.text {
            if has_moved {
                let shown = self.line.trim_end_matches(' ').len();
                flow.write(&inline::parse(&self.line[..shown], look).spans, &mut String::new());
                self.line.drain(..shown);
            }
            flow.resize(width, &mut out);
            if has_moved {
                self.draft = draft(flow.clone(), &[]);
            }
        } else if has_moved && self.code.is_open() {
            self.code_written = self.line.len();
            self.unwrapped = Column::default();
            self.unwrapped.advance(&self.line, width);
            self.draft = Draft { to_column: self.unwrapped.get(width), ..Draft::default() };
        }
        out
    }

    /// The columns that it wraps to, or `None` if its output goes to no terminal.
    pub(crate) fn width(&self) -> Option<usize> {
        self.style.width().map(|_| self.width)
    }

    /// The cursor's column, if that is known.
    pub(crate) fn column(&self) -> Option<usize> {
        if self.style.is_coloured() {
            self.draft.to_column
        } else {
            self.unwrapped.get(self.width()?)
        }
    }

    fn redraw(&mut self, out: String, draft: Draft) -> String {
        let new = out + &draft.text;
        let old = mem::replace(&mut self.draft, draft);
        if let Some(added) = new.strip_prefix(&old.text) {
            return added.into();
        }
        match (old.rows, old.from_column, measure_text_width(&old.text)) {
            (0, 0, _) => format!("\r\x1b[K{new}"),
            (0, _, 0) => new,
            // A step back does not depend on how wide the terminal drew the emoji before it.
            (0, _, columns) => format!("\x1b[{columns}D\x1b[K{new}"),
            (rows, column, _) => format!("\x1b[{rows}A\x1b[{}G\x1b[J{new}", column + 1),
        }
    }

    fn draft_bytes_max(&self) -> usize {
        DRAFT_BYTES_MAX.min(5 * self.width)
    }

    fn is_table_row(&self) -> bool {
        self.line.len() <= TABLE_ROW_BYTES_MAX && self.line.trim_start().starts_with('|')
    }

    fn end_line(&mut self, out: &mut String) {
        let is_row = self.is_table_row();
        let line = mem::take(&mut self.line);
        if self.code.is_open() {
            let written = mem::take(&mut self.code_written);
            if written == 0 && self.code.close(&line) {
                *out += &self.style.dim(&line);
            } else {
                let painted = self.code.paint(&line, self.style);
                *out += if written == 0 { &painted } else { &line[written..] };
            }
            out.push('\n');
        } else if let Some((mut flow, look)) = self.text.take() {
            flow.write(&inline::parse(&line, look).spans, out);
            flow.end(out);
        } else if is_row {
            if self.table.len() == TABLE_ROWS_MAX + 2 {
                let heading = self.table[..2].to_vec();
                if self.end_table(out) {
                    self.table = heading;
                    self.gap = true;
                }
            }
            self.table.push(line);
        } else {
            self.end_table(out);
            self.whole_line(&line, out);
        }
    }

    fn whole_line(&mut self, line: &str, out: &mut String) {
        if line.trim().is_empty() {
            self.gap = self.begun;
            return;
        }
        self.begin(out);
        if let Some((marker, info)) = block::fence(line) {
            self.code.open(marker, info);
            *out += &(self.style.dim(line) + "\n");
        } else if block::is_rule(line) {
            *out += &(self.style.dim(&"─".repeat(self.width.min(81) - 1)) + "\n");
        } else {
            let (mut flow, look, text) = block::begin(line, self.style, self.width, out);
            flow.write(&inline::parse(text, look).spans, out);
            flow.end(out);
        }
    }

    fn begin(&mut self, out: &mut String) {
        self.begun = true;
        if mem::take(&mut self.gap) {
            out.push('\n');
        }
    }

    /// Writes the rows that were held, and returns whether they made a table.
    fn end_table(&mut self, out: &mut String) -> bool {
        let rows = mem::take(&mut self.table);
        let Some(table) = table::render(&rows, self.style, self.width) else {
            rows.iter().for_each(|row| self.whole_line(row, out));
            return false;
        };
        self.begin(out);
        *out += &table;
        true
    }

    fn draft_code(&mut self, out: &mut String) -> Draft {
        let line = &self.line;
        if self.code_written == 0 && line.len() <= self.draft_bytes_max() {
            let tabs = line.matches('\t').count();
            let columns_max = measure_text_width(line) + 8 * tabs;
            let known = line.is_ascii() && tabs == 0;
            if known || columns_max < self.width {
                return Draft {
                    text: line.clone(),
                    from_column: 0,
                    rows: columns_max.saturating_sub(1) / self.width,
                    to_column: (columns_max < self.width).then_some(columns_max),
                };
            }
        }
        if self.code_written == 0 {
            self.unwrapped = Column::default();
        }
        let added = &line[mem::replace(&mut self.code_written, line.len())..];
        *out += added;
        self.unwrapped.advance(added, self.width);
        Draft { to_column: self.unwrapped.get(self.width), ..Draft::default() }
    }

    fn draft_text(&mut self, out: &mut String) -> Draft {
        let is_short = self.line.len() <= self.draft_bytes_max();
        let (mut flow, look) = match self.text.take() {
            Some(text) => text,
            None if is_short && self.line.trim().is_empty() => {
                return Draft { to_column: Some(0), ..Draft::default() };
            }
            None if self.is_table_row() => {
                self.begin(out);
                let start = &self.line[..self.line.floor_char_boundary(DRAFT_BYTES_MAX)];
                let row = start.replace('\t', " ");
                let row = console::truncate_str(&row, TABLE_DRAFT_COLUMNS.min(self.width - 1), "…");
                let to_column = Some(measure_text_width(&row));
                return Draft { text: self.style.dim(&row), to_column, ..Draft::default() };
            }
            None => {
                self.end_table(out);
                self.begin(out);
                if is_short && block::is_undecided(&self.line) {
                    let flow = Flow::new(self.style, self.width, String::new(), 0);
                    return draft(flow, &[inline::Span::new(self.line.replace('\t', " "), "")]);
                }
                let (flow, look, text) = block::begin(&self.line, self.style, self.width, out);
                self.line = text.to_owned();
                (flow, look)
            }
        };
        let last_break = self.line.char_indices().rev().find_map(|(at, c)| match c {
            ' ' => Some(self.line[..at].trim_end_matches(' ').len()),
            _ => flow::stands_alone(c).then_some(at + c.len_utf8()),
        });
        let mut settled = last_break.unwrap_or(0);
        if self.line.len() - settled > self.draft_bytes_max() {
            settled = self.line.len();
        }
        let words = inline::parse(&self.line[..settled], look);
        if !words.open || !is_short {
            flow.write(&words.spans, out);
            self.line.drain(..settled);
        }
        self.text = Some((flow.clone(), look));
        draft(flow, &inline::parse(&self.line, look).spans)
    }
}

fn draft(mut flow: Flow, spans: &[inline::Span]) -> Draft {
    let from_column = flow.column;
    let from_row = flow.rows;
    let mut text = String::new();
    flow.write(spans, &mut text);
    Draft { text, from_column, rows: flow.rows - from_row, to_column: Some(flow.column) }
}

impl fmt::Debug for Markdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Markdown").field("style", &self.style).finish_non_exhaustive()
    }
}

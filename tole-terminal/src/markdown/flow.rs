//! Words, wrapped into rows.

use std::mem;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::inline::Span;
use crate::Style;

/// The cursor's way through one line of source, which may take many rows.
#[derive(Clone)]
pub(super) struct Flow {
    style: Style,
    /// The terminal's columns. The last one stays empty, since terminals differ on where the
    /// cursor stands once it is filled.
    width: usize,
    /// What begins each later row, and its width.
    hang: (String, usize),
    pub(super) column: usize,
    /// How many rows the cursor has gone down.
    pub(super) rows: usize,
    /// Spaces that are written only if a word follows them on the same row.
    spaces: usize,
    may_break: bool,
}

/// Whether a row may break on either side of `c`, as in scripts that have no spaces.
pub(super) fn stands_alone(c: char) -> bool {
    // Korean has spaces, and an emoji may be joined to its neighbours.
    c.width() == Some(2) && c < '\u{1f000}' && !('\u{ac00}'..='\u{d7af}').contains(&c)
}

impl Flow {
    /// A flow whose first row already holds `indent` columns.
    pub(super) fn new(style: Style, width: usize, hang: String, indent: usize) -> Self {
        let hang = (hang, indent);
        Self { style, width, hang, column: indent, rows: 0, spaces: 0, may_break: false }
    }

    pub(super) fn write(&mut self, spans: &[Span], out: &mut String) {
        // A word can run through several spans, as in "**this**,".
        let mut word = (String::new(), 0);
        let style = self.style;
        for Span { text, codes } in spans {
            let add = |word: &mut (String, usize), part: &str| {
                word.0 += &style.paint(codes, part);
                word.1 += part.width();
            };
            let mut from = 0;
            for (at, found) in text.match_indices(|c| c == ' ' || stands_alone(c)) {
                add(&mut word, &text[from..at]);
                self.place(mem::take(&mut word), out);
                self.may_break = true;
                if found == " " {
                    self.spaces += 1;
                } else {
                    add(&mut word, found);
                    self.place(mem::take(&mut word), out);
                    self.may_break = true;
                }
                from = at + found.len();
            }
            add(&mut word, &text[from..]);
        }
        self.place(word, out);
    }

    fn place(&mut self, (word, width): (String, usize), out: &mut String) {
        if word.is_empty() {
            return;
        }
        let mut spaces = mem::take(&mut self.spaces);
        let fits = self.column + spaces + width < self.width;
        let may_break = mem::take(&mut self.may_break);
        if may_break && !fits {
            spaces = 0;
            if self.column > self.hang.1 || (self.rows > 0 && self.column > 0) {
                self.next_row(out);
            }
        }
        if may_break && self.column == 0 && self.rows > 0 {
            *out += &self.hang.0;
            self.column = self.hang.1;
            spaces = 0;
        }
        out.extend(std::iter::repeat_n(' ', spaces));
        *out += &word;
        // A word longer than a row is left for the terminal to wrap, so a link can still be copied.
        let end = self.column + spaces + width;
        self.rows += end.saturating_sub(1) / self.width;
        self.column = end % self.width;
        if end > 0 && self.column == 0 {
            self.next_row(out);
        }
    }

    /// A row that no longer fits is left, since terminals differ on what becomes of it.
    pub(super) fn resize(&mut self, width: usize, out: &mut String) {
        self.width = width;
        if self.column >= width {
            self.next_row(out);
        }
    }

    fn next_row(&mut self, out: &mut String) {
        out.push('\n');
        self.rows += 1;
        self.column = 0;
    }

    pub(super) fn end(self, out: &mut String) {
        if self.column > 0 || self.rows == 0 {
            out.push('\n');
        }
    }
}

//! The footer's rows for what the person has typed.

use console::measure_text_width;
use tole_core::text::headline;
use unicode_width::UnicodeWidthChar;

use super::footer::Frame;
use crate::{
    Style,
    line::{Input, Line},
    safe, safe_line,
    typing::{Draft, Typing},
};

const QUEUED_ROWS_MAX: usize = 4;
const DRAFT_ROWS_MAX: usize = 5;
/// No more of a draft is laid out on either side of the cursor, however much was pasted.
const DRAFT_BYTES_MAX: usize = 4096;

/// Adds the lines that wait, and then the one that is being typed.
pub(super) fn add(frame: &mut Frame, typing: &Typing, style: Style, width: usize) {
    if let Some(question) = &typing.question {
        return add_draft(frame, &question.prompt, &question.draft, width);
    }
    let row = |label: &str, line: &Line| {
        format!("{} {}", style.dim(label), safe_line(&headline(line.text(), width)))
    };
    let steering = typing.steering.iter().map(|line| row("before the next step:", line));
    let waiting = typing.waiting.iter().map(|input| match input {
        Input::Line(line) => row("after this turn:", line),
        _ => format!("{} leave", style.dim("after this turn:")),
    });
    let earlier = (typing.steering.len() + typing.waiting.len()).saturating_sub(QUEUED_ROWS_MAX);
    if earlier > 0 {
        frame.rows.push(style.dim(&format!("… {earlier} more")));
    }
    frame.rows.extend(steering.chain(waiting).skip(earlier));
    if !typing.draft.is_empty() {
        add_draft(frame, &style.prompt(), &typing.draft, width);
    }
}

fn add_draft(frame: &mut Frame, prompt: &str, draft: &Draft, width: usize) {
    let (before, after) = draft.halves();
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(DRAFT_BYTES_MAX))..];
    let after = &after[..after.floor_char_boundary(DRAFT_BYTES_MAX)];
    let mut rows =
        Rows { ended: Vec::new(), last: prompt.to_owned(), column: measure_text_width(prompt) };
    rows.write(before, width);
    let cursor_row = rows.ended.len();
    let cursor_column = rows.column;
    rows.write(after, width);
    let hidden = (cursor_row + 1).saturating_sub(DRAFT_ROWS_MAX);
    frame.cursor = Some((frame.rows.len() + cursor_row - hidden, cursor_column));
    frame.rows.extend(rows.ended.into_iter().chain([rows.last]).skip(hidden).take(DRAFT_ROWS_MAX));
}

struct Rows {
    ended: Vec<String>,
    last: String,
    column: usize,
}

impl Rows {
    fn write(&mut self, text: &str, width: usize) {
        for c in safe(text).replace('\t', "    ").chars() {
            let columns = c.width().unwrap_or(0);
            if c == '\n' || self.column + columns >= width {
                self.ended.push(std::mem::replace(&mut self.last, "  ".into()));
                self.column = 2;
            }
            if c != '\n' {
                self.last.push(c);
                self.column += columns;
            }
        }
    }
}

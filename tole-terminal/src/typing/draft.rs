//! A line that is being typed during a turn.

use std::mem;

use unicode_width::UnicodeWidthChar;

use super::keys::{Key, Motion};
use crate::line::{Line, has_open_fence};

#[derive(Default)]
pub(crate) struct Draft {
    line: Line,
    /// In bytes.
    cursor: usize,
    after_backslash: bool,
}

impl Draft {
    pub(crate) fn is_empty(&self) -> bool {
        self.line.text.is_empty()
    }

    /// The text before the cursor, and after it.
    pub(crate) fn halves(&self) -> (&str, &str) {
        self.line.text.split_at(self.cursor)
    }

    pub(crate) fn take(&mut self) -> Line {
        let mut line = mem::take(self).line;
        line.note_leading_paste();
        line
    }

    /// Applies `key`, and returns the line if that ended it.
    pub(super) fn apply(&mut self, key: Key) -> Option<Line> {
        let after_backslash = mem::replace(&mut self.after_backslash, key == Key::Char('\\'));
        match key {
            Key::Char(c) => {
                self.line.begins_with_paste &= self.cursor > 0;
                self.insert(c.encode_utf8(&mut [0; 4]));
            }
            Key::Paste(text) if !text.is_empty() => {
                self.line.begins_with_paste |= self.cursor == 0;
                self.insert(&text);
                self.line.pastes.push(text);
            }
            Key::Enter if self.line.pastes.is_empty() && has_open_fence(&self.line.text) => {
                self.insert("\n");
            }
            Key::Enter if after_backslash => {
                self.delete(Motion::Left);
                self.insert("\n");
            }
            Key::Enter => return Some(self.take()),
            Key::LineBreak => self.insert("\n"),
            Key::Move(motion) => self.cursor = self.target(motion),
            Key::Delete(motion) => self.delete(motion),
            Key::EndOfInput => self.delete(Motion::Right),
            Key::Paste(_) | Key::Escape | Key::Other => {}
        }
        None
    }

    fn insert(&mut self, text: &str) {
        self.line.text.insert_str(self.cursor, text);
        self.cursor += text.len();
    }

    fn delete(&mut self, motion: Motion) {
        let target = self.target(motion);
        self.line.text.drain(self.cursor.min(target)..self.cursor.max(target));
        self.cursor = self.cursor.min(target);
        if self.is_empty() {
            *self = Self::default();
        }
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.halves();
        // An accent goes with its letter.
        let has_width = |c: char| c.width() != Some(0);
        let in_word = |c: char| !c.is_whitespace();
        let from_end = |rest: &str| self.line.text.len() - rest.len();
        match motion {
            Motion::Left => before.rfind(has_width).unwrap_or(0),
            Motion::Right => {
                let rest = after.strip_prefix(|_| true).unwrap_or(after);
                from_end(rest.trim_start_matches(|c| !has_width(c)))
            }
            Motion::WordLeft => before.trim_end().trim_end_matches(in_word).len(),
            Motion::WordRight => from_end(after.trim_start().trim_start_matches(in_word)),
            Motion::Start => 0,
            Motion::End => self.line.text.len(),
        }
    }
}

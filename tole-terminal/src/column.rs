//! Where plain text leaves the cursor.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const TAB_STOP: usize = 8;

/// The cursor's column, as a terminal moves it for text that has no escape codes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Column {
    at: usize,
    after_space: bool,
}

impl Column {
    pub(crate) fn advance(&mut self, text: &str, width: usize) {
        for c in text.chars() {
            let columns = c.width().unwrap_or(0);
            self.at = match c {
                '\n' => 0,
                '\t' if self.at >= width => self.at,
                '\t' => (self.at + 1).next_multiple_of(TAB_STOP).min(width.saturating_sub(1)),
                _ if self.at + columns > width => columns,
                _ => self.at + columns,
            };
        }
    }

    /// Advances over `text`, and returns it with a line break before each word that would not fit.
    pub(crate) fn wrap(&mut self, text: &str, width: usize) -> String {
        let mut wrapped = String::new();
        for word in text.split_inclusive([' ', '\n']) {
            if self.after_space && self.at > 0 && self.at + word.trim_end().width() + 1 >= width {
                wrapped.push('\n');
                self.at = 0;
            }
            wrapped += word;
            self.advance(word, width);
            self.after_space = word.ends_with(' ');
        }
        wrapped
    }

    /// `None` if the row is full, since terminals differ on where the cursor then stands.
    pub(crate) fn get(self, width: usize) -> Option<usize> {
        (self.at < width).then_some(self.at)
    }
}

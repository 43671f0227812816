//! The rows below the finished text, which are drawn again and again and leave no trace.
//!
//! Between draws the cursor waits where the text goes on. The terminal keeps that place through a
//! resize, so erasing from there is always right. Only while a line is being typed does the cursor
//! stand in the footer.

use console::truncate_str;

const SAVE_CURSOR: &str = "\x1b7";
const RESTORE_CURSOR: &str = "\x1b8";
/// Goes down a row, scrolling if need be, and unlike a line feed keeps the column.
const DOWN: &str = "\x0b";
/// Erases from the start of the row on. It steps aside first, since some terminals take an erase
/// from the top left corner as a reason to copy the screen to their scrollback.
const ERASE_FROM_ROW: &str = "\r\x1b[C\x1b[J\r\x1b[K";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size {
    pub(super) rows: usize,
    pub(super) columns: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Frame {
    pub(super) rows: Vec<String>,
    /// The row and column at which the person types.
    pub(super) cursor: Option<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Footer {
    drawn: Option<Drawn>,
}

#[derive(PartialEq)]
struct Drawn {
    frame: Frame,
    /// Where the text above goes on.
    text_column: usize,
    size: Size,
}

impl Footer {
    /// What to write so that `frame` stands below text that ends at `text_column`.
    pub(super) fn draw(&mut self, frame: Frame, text_column: usize, size: Size) -> String {
        let next = Drawn { frame: fit(frame, size), text_column, size };
        if self.drawn.as_ref() == Some(&next) {
            return String::new();
        }
        let mut out = self.erase(size);
        let count = next.frame.rows.len();
        if count == 0 {
            return out;
        }
        if text_column > 0 {
            // A saved place does not scroll with the text, so the room is made first.
            out += &format!("{}{}{SAVE_CURSOR}\r\n", DOWN.repeat(count), up(count));
        }
        out += &next.frame.rows.join("\r\n");
        out += &match next.frame.cursor {
            Some((row, column)) => format!("{}\x1b[{}G", up(count - 1 - row), column + 1),
            None if text_column > 0 => RESTORE_CURSOR.to_owned(),
            None => format!("{}\r", up(count - 1)),
        };
        self.drawn = Some(next);
        out
    }

    /// What to write so that the footer is gone, and the cursor is where the text goes on.
    pub(super) fn erase(&mut self, size: Size) -> String {
        let Some(drawn) = self.drawn.take() else { return String::new() };
        match (drawn.frame.cursor, drawn.text_column) {
            (None, 0) => ERASE_FROM_ROW.to_owned(),
            (None, _) => "\x1b[J".to_owned(),
            (Some((row, _)), 0) => format!("{}{ERASE_FROM_ROW}", up(row)),
            (Some(_), _) if drawn.size == size => format!("{RESTORE_CURSOR}\x1b[J"),
            // If the rows were wrapped anew this falls short, which leaves a remnant and loses
            // nothing.
            (Some((row, _)), column) => {
                format!("{}{ERASE_FROM_ROW}{}\x1b[{}G", up(row), up(1), column + 1)
            }
        }
    }

    pub(super) fn is_drawn(&self) -> bool {
        self.drawn.is_some()
    }
}

/// A row that wraps or scrolls out of sight could not be erased.
fn fit(frame: Frame, size: Size) -> Frame {
    let hidden = frame.rows.len().saturating_sub(size.rows.saturating_sub(1).max(1));
    let width = size.columns.saturating_sub(1).max(1);
    let rows = frame.rows[hidden..].iter().map(|row| truncate_str(row, width, "…").into_owned());
    let cursor = frame.cursor.map(|(row, column)| (row.saturating_sub(hidden), column.min(width)));
    Frame { rows: rows.collect(), cursor }
}

fn up(rows: usize) -> String {
    if rows == 0 { String::new() } else { format!("\x1b[{rows}A") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_goes_on_where_it_stopped_even_at_the_bottom_of_the_screen() {
        let size = Size { rows: 4, columns: 12 };
        for text in ["1\r\n2\r\n3\r\n", "1\r\n2\r\n3\r\nhalf"] {
            for cursor in [None, Some((3, 2))] {
                let mut terminal = vt100::Parser::new(4, 12, 10);
                let mut footer = Footer::default();
                let column = text.len() - 9;
                terminal.process(text.as_bytes());
                for last in ["> a", "> b"] {
                    let rows = ["hidden", "spinner", "a row that is too long", last];
                    let frame = Frame { rows: rows.map(String::from).into(), cursor };
                    terminal.process(footer.draw(frame, column, size).as_bytes());
                }
                assert!(terminal.screen().contents().ends_with("\nspinner\na row that…\n> b"));
                terminal.process((footer.erase(size) + "way").as_bytes());
                let shown = terminal.screen().contents();
                assert_eq!(shown.trim_end(), if column == 0 { "3\nway" } else { "halfway" });
            }
        }
    }
}

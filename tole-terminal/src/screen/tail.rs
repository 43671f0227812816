//! The last lines of a running call's output.

use std::collections::VecDeque;

use crate::safe_line;

const LINES_MAX: usize = 10;
const LINE_BYTES_MAX: usize = 1024;
/// Only this much of a piece's end is looked at, so that a flood costs the screen little.
const PIECE_BYTES_MAX: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Tail {
    /// Blank lines are left out.
    ended: VecDeque<String>,
    current: String,
    /// The next character begins the line anew, as a progress bar does.
    after_return: bool,
    dropped_lines: bool,
}

impl Tail {
    pub(super) fn push(&mut self, mut piece: &str) {
        if piece.len() > PIECE_BYTES_MAX {
            piece = &piece[piece.ceil_char_boundary(piece.len() - PIECE_BYTES_MAX)..];
            piece = piece.trim_end().find('\n').map_or(piece, |at| &piece[at + 1..]);
            *self = Self { dropped_lines: true, ..Self::default() };
        }
        for part in piece.split_inclusive(['\n', '\r']) {
            let text = part.trim_end_matches(['\n', '\r']);
            if !text.is_empty() && std::mem::take(&mut self.after_return) {
                self.current.clear();
            }
            let room = LINE_BYTES_MAX.saturating_sub(self.current.len());
            self.current += &text[..text.floor_char_boundary(room)];
            self.after_return |= part.ends_with('\r');
            if part.ends_with('\n') {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.current);
        if !line.trim().is_empty() {
            self.ended.push_back(line);
        }
        if self.ended.len() > LINES_MAX {
            self.ended.pop_front();
            self.dropped_lines = true;
        }
    }

    /// The last `count` lines, made safe, and whether there were any before them.
    pub(super) fn last(&self, count: usize) -> (Vec<String>, bool) {
        let lines = self.ended.iter().chain([&self.current]).map(|line| readable(line));
        let mut lines: Vec<_> = lines.filter(|line| !line.is_empty()).collect();
        let earlier = lines.len().saturating_sub(count);
        (lines.split_off(earlier), self.dropped_lines || earlier > 0)
    }
}

fn readable(line: &str) -> String {
    let line = console::strip_ansi_codes(line).replace('\t', "    ");
    safe_line(line.trim_end()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(output: &str, lines: &[&str], has_earlier: bool) {
        for size in [1, 3, 40_000, usize::MAX] {
            let mut tail = Tail::default();
            for piece in output.chars().collect::<Vec<_>>().chunks(size) {
                tail.push(&String::from_iter(piece));
            }
            assert_eq!(tail.last(3), (lines.iter().map(|&l| l.into()).collect(), has_earlier));
        }
    }

    #[test]
    fn keeps_the_last_lines_that_say_something() {
        check("a\r\n\n  \nb", &["a", "b"], false);
        check("a\nb\nc\nFAILED\n\n", &["b", "c", "FAILED"], true);
        check(&("日本語\n".repeat(5000) + "end\n"), &["日本語", "日本語", "end"], true);
    }

    #[test]
    fn a_progress_bar_is_one_line() {
        check("start\n10%\r50%\r100%\r\ndone\r", &["start", "100%", "done"], false);
    }

    #[test]
    fn colours_are_dropped_and_other_codes_spelled_out() {
        check("\x1b[31mred\x1b[0m\tx\x07", &[r"red    x\x07"], false);
    }

    #[test]
    fn a_line_without_an_end_takes_bounded_room() {
        let mut tail = Tail::default();
        (0..100).for_each(|_| tail.push(&"x".repeat(10_000)));
        assert_eq!(tail.last(3).0, ["x".repeat(LINE_BYTES_MAX)]);
    }
}

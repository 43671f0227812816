//! Keys that were set aside before a question, made into lines.

use std::mem;

use super::Line;

const PASTE_START: &str = "\x1b[200~";
const PASTE_END: &str = "\x1b[201~";

/// Applies `keys` to `line`, and returns each line that Enter ended. A bare answer is dropped: it
/// was meant for a question that had not been shown, and it is no message either.
pub(super) fn replay(keys: &[u8], line: &mut Line) -> Vec<Line> {
    let keys = String::from_utf8_lossy(keys);
    let (mut rest, mut ended) = (&*keys, Vec::new());
    while let Some(key) = rest.chars().next() {
        if let Some(after) = rest.strip_prefix(PASTE_START) {
            let paste;
            (paste, rest) = after.split_once(PASTE_END).unwrap_or((after, ""));
            let paste = paste.replace("\r\n", "\n").replace('\r', "\n").replace('\x1b', "");
            line.begins_with_paste |= line.text.is_empty();
            line.text += &paste;
            line.pastes.push(paste);
            continue;
        }
        rest = &rest[key.len_utf8()..];
        match key {
            '\r' | '\n' => ended.push(mem::take(line)),
            '\x7f' | '\x08' => drop(line.text.pop()),
            '\x15' => *line = Line::default(),
            '\x17' => line.text.truncate(line.text.trim_end().rfind(' ').map_or(0, |at| at + 1)),
            '\x1b' => {
                if let Some(codes) = rest.strip_prefix(['[', 'O']) {
                    rest = codes.split_once(|c| ('@'..='~').contains(&c)).map_or("", |cut| cut.1);
                }
            }
            _ if key.is_control() => {}
            _ => line.text.push(key),
        }
    }
    if is_answer(line) {
        *line = Line::default();
    }
    ended.retain(|line| !is_answer(line));
    ended
}

fn is_answer(line: &Line) -> bool {
    let word = line.text.trim().to_lowercase();
    matches!(&*word, "" | "y" | "yes" | "n" | "no" | "a" | "always" | "s" | "save")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_messages_and_drops_answers() {
        let mut line = Line::default();
        let keys =
            "y\rand the tesx\x7fts\x1b[1;5D\rYES\r\x1b[200~/a\r\n\tb\x1b[201~\rone two\x17thr";
        let ended = replay(keys.as_bytes(), &mut line);
        let ended: Vec<_> = ended.iter().map(|l| (l.text(), l.begins_with_paste())).collect();
        assert_eq!(ended, [("and the tests", false), ("/a\n\tb", true)]);
        assert_eq!(line.text(), "one thr");
    }
}

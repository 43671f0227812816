//! The bytes from a terminal, as keys.

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const ESC: u8 = 0x1b;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Char(char),
    Paste(String),
    Enter,
    LineBreak,
    Escape,
    /// Ctrl-D.
    EndOfInput,
    Move(Motion),
    Delete(Motion),
    /// A key that means nothing here.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    Start,
    End,
}

/// Holds the bytes of a key until the rest of them has come.
#[derive(Default)]
pub(super) struct Decoder {
    bytes: Vec<u8>,
    /// How many of them were made into keys.
    taken: usize,
    /// How much of an unfinished paste was searched for its end.
    searched: usize,
    /// No more bytes followed, so an Esc at the end is a key of its own.
    paused: bool,
}

impl Decoder {
    /// Takes what was read. Nothing means that the terminal has paused.
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend(bytes);
        self.paused = bytes.is_empty();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.taken == self.bytes.len()
    }

    /// Ends a paste whose end never came.
    pub(super) fn end_paste(&mut self) {
        if self.bytes[self.taken..].starts_with(PASTE_START) {
            self.bytes.extend(PASTE_END);
        }
    }

    /// The next whole key. Esc and a quick letter arrive just as Alt with that letter does, so
    /// they count as the latter only if it is an editing key and there is text to edit.
    pub(super) fn next(&mut self, has_text: bool) -> Option<Key> {
        let rest = &self.bytes[self.taken..];
        let (key, length) = match rest {
            [] => return None,
            _ if rest.starts_with(PASTE_START) => self.paste()?,
            [ESC, after @ ..] => escape_sequence(after, has_text)
                .or_else(|| self.paused.then_some((Key::Escape, 1)))?,
            [byte @ (..b' ' | 0x7f), ..] => (control_key(*byte), 1),
            _ => character(rest)
                .or_else(|| self.paused.then_some((Key::Char(char::REPLACEMENT_CHARACTER), 1)))?,
        };
        self.taken += length;
        Some(key)
    }

    fn paste(&mut self) -> Option<(Key, usize)> {
        let rest = &self.bytes[self.taken + PASTE_START.len()..];
        let from = self.searched.saturating_sub(PASTE_END.len());
        self.searched = rest.len();
        let end = from + rest[from..].windows(PASTE_END.len()).position(|end| end == PASTE_END)?;
        self.searched = 0;
        let text = String::from_utf8_lossy(&rest[..end]).replace("\r\n", "\n").replace('\r', "\n");
        let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
        Some((Key::Paste(text), PASTE_START.len() + end + PASTE_END.len()))
    }
}

/// The key that Esc begins, and its length. `None` if more bytes are needed.
fn escape_sequence(after: &[u8], has_text: bool) -> Option<(Key, usize)> {
    Some(match after {
        [] | [b'O'] => return None,
        [b'[', codes @ ..] => {
            let end = codes.iter().position(|byte| !(b' '..=b'?').contains(byte))?;
            (named_key(&codes[..=end]), end + 3)
        }
        [b'O', code @ (b'A'..=b'D' | b'F' | b'H' | b'P'..=b'S'), ..] => (named_key(&[*code]), 3),
        [b'\r' | b'\n', ..] if has_text => (Key::LineBreak, 2),
        [b'b', ..] if has_text => (Key::Move(Motion::WordLeft), 2),
        [b'f', ..] if has_text => (Key::Move(Motion::WordRight), 2),
        [0x7f, ..] if has_text => (Key::Delete(Motion::WordLeft), 2),
        _ => (Key::Escape, 1),
    })
}

fn named_key(code: &[u8]) -> Key {
    match code {
        b"D" => Key::Move(Motion::Left),
        b"C" => Key::Move(Motion::Right),
        b"1;5D" | b"1;3D" => Key::Move(Motion::WordLeft),
        b"1;5C" | b"1;3C" => Key::Move(Motion::WordRight),
        b"H" | b"1~" | b"7~" => Key::Move(Motion::Start),
        b"F" | b"4~" | b"8~" => Key::Move(Motion::End),
        b"3~" => Key::Delete(Motion::Right),
        _ => Key::Other,
    }
}

fn control_key(byte: u8) -> Key {
    // Ctrl flips this bit of the key that it is held with.
    match byte ^ 0x40 {
        b'M' | b'J' => Key::Enter,
        b'D' => Key::EndOfInput,
        b'A' => Key::Move(Motion::Start),
        b'E' => Key::Move(Motion::End),
        b'B' => Key::Move(Motion::Left),
        b'F' => Key::Move(Motion::Right),
        b'H' | b'?' => Key::Delete(Motion::Left),
        b'W' => Key::Delete(Motion::WordLeft),
        b'U' => Key::Delete(Motion::Start),
        b'K' => Key::Delete(Motion::End),
        _ => Key::Other,
    }
}

fn character(bytes: &[u8]) -> Option<(Key, usize)> {
    let bytes = &bytes[..bytes.len().min(4)];
    let chunk = bytes.utf8_chunks().next()?;
    match chunk.valid().chars().next() {
        Some(c) if c.is_control() => Some((Key::Other, c.len_utf8())),
        Some(c) => Some((Key::Char(c), c.len_utf8())),
        None if chunk.invalid().len() == bytes.len() => None,
        None => Some((Key::Char(char::REPLACEMENT_CHARACTER), chunk.invalid().len())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(reads: &[&[u8]], has_text: bool) -> Vec<Key> {
        let mut decoder = Decoder::default();
        let mut keys = Vec::new();
        for bytes in reads {
            decoder.push(bytes);
            keys.extend(std::iter::from_fn(|| decoder.next(has_text)));
        }
        keys
    }

    #[test]
    fn escape_takes_no_letter_with_it() {
        assert_eq!(keys(&[b"\x1ba"], true), [Key::Escape, Key::Char('a')]);
        assert_eq!(keys(&[b"\x1bb"], false), [Key::Escape, Key::Char('b')]);
        assert_eq!(keys(&[b"\x1bOh"], false), [Key::Escape, Key::Char('O'), Key::Char('h')]);
        assert_eq!(keys(&[b"\x1b", b"", b"b"], true), [Key::Escape, Key::Char('b')]);
        assert_eq!(keys(&[b"\x1b\x1b", b""], true), [Key::Escape, Key::Escape]);
    }

    #[test]
    fn a_key_is_the_same_however_its_bytes_arrive() {
        let bytes = "日\x1b[1;5D\x1bOA\x1bb\x1b[200~a\r\n\x1b\tb\x1b[201~\x7f\r".as_bytes();
        let expected = [
            Key::Char('日'),
            Key::Move(Motion::WordLeft),
            Key::Other,
            Key::Move(Motion::WordLeft),
            Key::Paste("a\n\tb".into()),
            Key::Delete(Motion::Left),
            Key::Enter,
        ];
        for size in 1..=bytes.len() {
            assert_eq!(keys(&bytes.chunks(size).collect::<Vec<_>>(), true), expected, "{size}");
        }
    }

    #[test]
    fn a_pause_does_not_end_a_paste() {
        let reads: [&[u8]; 3] = [b"\x1b[200~a", b"", b"\r!b\x1b[201~"];
        assert_eq!(keys(&reads, false), [Key::Paste("a\n!b".into())]);
    }

    #[test]
    fn a_byte_that_is_not_utf_8_is_replaced() {
        let replaced = Key::Char(char::REPLACEMENT_CHARACTER);
        assert_eq!(keys(&[b"\xe9x\xe9", b""], false), [replaced.clone(), Key::Char('x'), replaced]);
    }
}

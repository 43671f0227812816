//! What the person types while the line editor is not reading, as during a turn.

mod draft;
mod keys;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

pub(crate) use draft::Draft;
use keys::{Decoder, Key};

use crate::line::{Input, Line};

/// How long without a key means that the person has stopped typing.
pub(crate) const PAUSE: Duration = Duration::from_millis(700);

/// Turns keys into lines, and holds each line until something takes it. It does no I/O.
#[derive(Default)]
pub(crate) struct Typing {
    decoder: Decoder,
    pub(crate) draft: Draft,
    /// Lines that were sent to the turn, and that it has not taken yet.
    pub(crate) steering: VecDeque<Line>,
    /// What the prompt reads next.
    pub(crate) waiting: VecDeque<Input>,
    /// The open question. While there is one, keys go to it.
    pub(crate) question: Option<OpenQuestion>,
    /// The answer to the question that was open last.
    pub(crate) answer: Option<String>,
    last_key: Option<Instant>,
}

pub(crate) struct OpenQuestion {
    pub(crate) prompt: String,
    pub(crate) draft: Draft,
}

/// What the person asks for with a key.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Send(Line),
    Stop,
}

impl Typing {
    /// Takes what was read from the terminal. Nothing means that it has paused.
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.decoder.push(bytes);
        if !bytes.is_empty() && self.question.is_none() {
            self.last_key = Some(Instant::now());
        }
    }

    /// Applies the keys that were pushed, up to the next one that asks for something.
    pub(crate) fn next_request(&mut self) -> Option<Request> {
        loop {
            let draft = self.question.as_mut().map_or(&mut self.draft, |open| &mut open.draft);
            let line = match self.decoder.next(!draft.is_empty())? {
                Key::Escape => {
                    self.question = None;
                    return Some(Request::Stop);
                }
                Key::EndOfInput if draft.is_empty() => {
                    self.end_input();
                    continue;
                }
                key => draft.apply(key),
            };
            let Some(line) = line else { continue };
            if self.question.take().is_some() {
                self.answer = Some(line.text.trim().to_owned());
            } else if is_approval(&line) {
                // As a message it would overtake the very call that it was meant to allow.
                self.waiting.push_back(Input::Line(line));
            } else if !line.text.trim().is_empty() {
                return Some(Request::Send(line));
            }
        }
    }

    /// Ctrl-D: it closes a question without an answer, and otherwise asks to leave.
    pub(crate) fn end_input(&mut self) {
        if self.question.take().is_none() && !self.waiting.contains(&Input::End) {
            self.waiting.push_back(Input::End);
        }
    }

    /// Whether only a part of a key or of a paste has arrived.
    pub(crate) fn is_in_mid_key(&self) -> bool {
        !self.decoder.is_empty()
    }

    pub(crate) fn end_paste(&mut self) {
        self.decoder.end_paste();
    }

    /// Whether the person may be in mid-sentence.
    pub(crate) fn is_active(&self) -> bool {
        self.last_key.is_some_and(|last| last.elapsed() < PAUSE)
    }

    /// Sends the keys from now on to a question. No earlier key can answer it, and an approval that
    /// was typed ahead is dropped, since it is no message either.
    pub(crate) fn open_question(&mut self, prompt: String) {
        self.decoder = Decoder::default();
        self.waiting.retain(|input| !matches!(input, Input::Line(line) if is_approval(line)));
        if is_approval(&Line::typed(<[&str; 2]>::from(self.draft.halves()).concat())) {
            self.draft = Draft::default();
        }
        self.answer = None;
        self.question = Some(OpenQuestion { prompt, draft: Draft::default() });
    }
}

fn is_approval(line: &Line) -> bool {
    let words = ["y", "yes", "a", "always", "s", "save", "e", "edits"];
    words.iter().any(|word| word.eq_ignore_ascii_case(line.text.trim()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lines that `keys` send, with `STOP` for Esc.
    fn press(typing: &mut Typing, keys: &str) -> Vec<String> {
        typing.push(keys.as_bytes());
        let words = |request| match request {
            Request::Send(line) => line.text,
            Request::Stop => "STOP".to_owned(),
        };
        std::iter::from_fn(|| typing.next_request()).map(words).collect()
    }

    #[test]
    fn editing_keys_work() {
        for (keys, line) in [
            ("tesx\x7fts\r", "tests"),
            ("one two\x17three\r", "one three"),
            ("bd\x1b[Dc\x01a\x05e\r", "abcde"),
            ("old\x15new one\x1bb\x0b\r", "new "),
            ("e\u{301}x\x01\x04\r", "x"),
            ("a\\\rb\x1b\rc\r", "a\nb\nc"),
            ("```\rx\r```\r", "```\nx\n```"),
        ] {
            assert_eq!(press(&mut Typing::default(), keys), [line]);
        }
    }

    #[test]
    fn a_paste_stays_one_when_what_stood_before_it_is_deleted() {
        let mut typing = Typing::default();
        typing.push(b"x\x1b[200~!rm a\x1b[201~\x01\x04\r");
        let Some(Request::Send(line)) = typing.next_request() else { panic!("nothing was sent") };
        assert_eq!((line.text(), line.begins_with_paste()), ("!rm a", true));
    }

    #[test]
    fn a_yes_typed_ahead_neither_steers_nor_answers() {
        let mut typing = Typing::default();
        assert_eq!(press(&mut typing, "YES\rno\rhalf a"), ["no"]);
        assert_eq!(typing.waiting, [Input::Line(Line::typed("YES"))]);
        typing.open_question("Allow?".into());
        assert!(typing.waiting.is_empty() && typing.answer.is_none());
        assert_eq!(press(&mut typing, "n\r line\r"), ["half a line"]);
        assert_eq!(typing.answer.as_deref(), Some("n"));
    }

    #[test]
    fn escape_closes_a_question_and_the_next_keys_are_a_message() {
        let mut typing = Typing::default();
        typing.open_question("Allow?".into());
        assert_eq!(press(&mut typing, "y\x1bactually no\r"), ["STOP", "actually no"]);
        assert_eq!(typing.answer, None);
    }
}

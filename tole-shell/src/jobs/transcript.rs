//! A command's output on its way to the screen, the result and the log.

use std::{io, mem, sync::Arc};

use parking_lot::Mutex;
use tole_core::{
    Secrets,
    text::{Clipped, Clipper},
};

use super::log::LogWriter;

/// The most that a result holds.
const RESULT_BYTES_MAX: usize = 32 << 10;
/// The most that waits for the screen. Past it, the oldest lines are skipped.
const UNSHOWN_BYTES_MAX: usize = 64 << 10;
const SKIPPED: &str = "\n[output skipped]\n";

type OpenLog = Box<dyn FnOnce() -> io::Result<LogWriter> + Send>;

/// Takes bytes, and holds redacted text in bounded memory. Clones share it.
///
/// Text is redacted before anything cuts it, since half a secret is no longer recognized.
#[derive(Clone)]
pub(crate) struct Transcript(Arc<Mutex<State>>);

struct State {
    id: u32,
    secrets: Secrets,
    /// The start of a character whose end has not come yet.
    torn: Vec<u8>,
    /// An ending that may turn out to be the start of a secret.
    held: String,
    capture: Clipper,
    unshown: String,
    has_skipped: bool,
    log: Log,
    is_closed: bool,
}

enum Log {
    NotNeeded(OpenLog),
    Open(LogWriter),
    Closed,
    Failed(String),
}

impl Transcript {
    /// It takes `id`, and calls `open_log`, only if it has to be kept.
    pub(super) fn new(id: u32, secrets: Secrets, open_log: OpenLog) -> Self {
        Self(Arc::new(Mutex::new(State {
            id,
            secrets,
            torn: Vec::new(),
            held: String::new(),
            capture: Clipper::new(RESULT_BYTES_MAX),
            unshown: String::new(),
            has_skipped: false,
            log: Log::NotNeeded(open_log),
            is_closed: false,
        })))
    }

    pub(crate) fn push(&self, bytes: &[u8]) {
        let state = &mut *self.0.lock();
        // A daemon may go on writing, and must meet no broken pipe.
        if state.is_closed {
            return;
        }
        let mut bytes = [&state.torn, bytes].concat();
        state.torn = bytes.split_off(bytes.len() - torn_bytes(&bytes));
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        let text = state.secrets.redact_piece(&mut state.held, &text);
        state.append(&text);
    }

    /// Takes in what was held back. Nothing is added afterwards.
    pub(crate) fn close(&self) {
        let state = &mut *self.0.lock();
        let rest =
            mem::take(&mut state.held) + &String::from_utf8_lossy(&mem::take(&mut state.torn));
        state.append(&rest);
        state.is_closed = true;
        if let Log::Open(_) = state.log {
            state.log = Log::Closed;
        }
    }

    /// Keeps it in a log however short it is, and returns its id.
    pub(crate) fn keep(&self) -> u32 {
        let mut state = self.0.lock();
        state.open_log();
        state.id
    }

    /// Its id, if it has needed one.
    pub(crate) fn id(&self) -> Option<u32> {
        let state = self.0.lock();
        (!matches!(state.log, Log::NotNeeded(_))).then_some(state.id)
    }

    /// Why its log is missing or incomplete.
    pub(crate) fn failure(&self) -> Option<String> {
        match &self.0.lock().log {
            Log::Failed(cause) => Some(cause.clone()),
            _ => None,
        }
    }

    pub(crate) fn total_bytes(&self) -> u64 {
        self.0.lock().capture.total_bytes()
    }

    pub(crate) fn clipped(&self) -> Clipped {
        self.0.lock().capture.clipped()
    }

    /// The text that has come since the last call.
    pub(crate) fn take_unshown(&self) -> String {
        let mut state = self.0.lock();
        let text = mem::take(&mut state.unshown);
        if mem::take(&mut state.has_skipped) { SKIPPED.to_owned() + &text } else { text }
    }
}

impl State {
    fn append(&mut self, text: &str) {
        if self.capture.total_bytes() + text.len() as u64 > RESULT_BYTES_MAX as u64 {
            self.open_log();
        }
        self.capture.push(text.as_bytes());
        if let Log::Open(log) = &mut self.log
            && let Err(error) = log.write(text)
        {
            self.log = Log::Failed(error.to_string());
        }

        self.unshown += text;
        if self.unshown.len() > UNSHOWN_BYTES_MAX {
            let from = self.unshown.ceil_char_boundary(self.unshown.len() - UNSHOWN_BYTES_MAX / 2);
            let rest_of_line = self.unshown[from..].trim_end().find('\n').map_or(0, |at| at + 1);
            self.unshown.drain(..from + rest_of_line);
            self.has_skipped = true;
        }
    }

    /// Until now nothing has been left out of the capture, so the log begins with that.
    fn open_log(&mut self) {
        self.log = match mem::replace(&mut self.log, Log::Closed) {
            Log::NotNeeded(open) => {
                let text = self.capture.clipped().text;
                let opened = open().and_then(|mut log| log.write(&text).map(|()| log));
                opened.map_or_else(|error| Log::Failed(error.to_string()), Log::Open)
            }
            log => log,
        };
    }
}

/// How many bytes at the end are the start of a character.
fn torn_bytes(bytes: &[u8]) -> usize {
    let is_torn = |count: &usize| {
        let error = str::from_utf8(&bytes[bytes.len() - count..]).err();
        error.is_some_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_torn).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript() -> Transcript {
        let secrets = Secrets::new();
        secrets.add("clé-4f9a1c77e2");
        Transcript::new(1, secrets, Box::new(|| Err(io::Error::other("no room"))))
    }

    #[test]
    fn characters_and_secrets_may_come_in_any_pieces() {
        for size in 1..8 {
            let transcript = transcript();
            "日本 🦀 clé-4f9a1c77e2 cl"
                .as_bytes()
                .chunks(size)
                .for_each(|piece| transcript.push(piece));
            transcript.push(b"\xE6");
            transcript.close();
            assert_eq!(transcript.clipped().text, "日本 🦀 [redacted] cl\u{fffd}");
            assert_eq!(transcript.id(), None);
        }
    }

    #[test]
    fn a_slow_screen_gets_the_newest_lines() {
        let transcript = transcript();
        let lines: String = (1..=100_000).map(|number| format!("line {number}\n")).collect();
        lines.as_bytes().chunks(1000).for_each(|piece| transcript.push(piece));
        let text = transcript.take_unshown();
        assert!(text.len() <= UNSHOWN_BYTES_MAX + SKIPPED.len());
        assert!(text.starts_with("\n[output skipped]\nline ") && text.ends_with("line 100000\n"));
        assert_eq!(transcript.failure().as_deref(), Some("no room"));
    }
}

//! Watches the keys of a line, to tell what was pasted and when Enter only breaks the line.

use std::sync::Arc;

use parking_lot::Mutex;
use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers, RepeatCount,
};

use crate::line::{Line, has_open_fence};

#[derive(Clone, Default)]
pub(super) struct Watcher(Arc<Mutex<Seen>>);

#[derive(Default)]
struct Seen {
    line: Line,
    /// The last key began a paste: where it goes, and how long the line was without it.
    paste: Option<(usize, usize)>,
    after_backslash: bool,
    /// A backslash was typed to break the line.
    continued: bool,
    /// Some character of the line was typed, so it is not simply a line from the history.
    typed: bool,
}

impl Watcher {
    pub(super) fn start(&self, line: &Line) {
        *self.0.lock() = Seen { line: line.clone(), ..Seen::default() };
    }

    /// The line, and whether it came from the history.
    pub(super) fn finish(&self, mut text: String) -> (Line, bool) {
        let Seen { mut line, typed, continued, .. } = std::mem::take(&mut *self.0.lock());
        if continued && !line.pastes.iter().any(|paste| paste.contains("\\\n")) {
            text = text.replace("\\\n", "\n");
        }
        line.text = text;
        line.note_leading_paste();
        let recalled = !typed && line.pastes.is_empty();
        (line, recalled)
    }
}

impl ConditionalEventHandler for Watcher {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, at: &EventContext) -> Option<Cmd> {
        let mut seen = self.0.lock();
        let text = at.line();
        let KeyEvent(key, modifiers) = *event.get(0)?;
        if let Some((from, before)) = seen.paste.take() {
            let pasted = text.get(from..from + text.len().saturating_sub(before));
            seen.line.pastes.extend(pasted.filter(|text| !text.is_empty()).map(str::to_owned));
        }
        if text.is_empty() {
            *seen = Seen::default();
        }
        let after_backslash = std::mem::take(&mut seen.after_backslash);
        match (key, modifiers) {
            (KeyCode::BracketedPasteStart, _) => {
                seen.paste = Some((at.pos(), text.len()));
                seen.line.begins_with_paste |= at.pos() == 0;
            }
            (KeyCode::Enter, Modifiers::ALT) | (KeyCode::Char('J' | 'M'), Modifiers::CTRL_ALT) => {
                return Some(Cmd::Newline);
            }
            (KeyCode::Enter, _) | (KeyCode::Char('J' | 'M'), Modifiers::CTRL) => {
                if has_open_fence(text) && seen.line.pastes.is_empty() {
                    return Some(Cmd::Newline);
                }
                if after_backslash {
                    seen.continued = true;
                    return Some(Cmd::Newline);
                }
            }
            (KeyCode::Char(c), Modifiers::NONE) => {
                seen.typed = true;
                seen.after_backslash = c == '\\';
                seen.line.begins_with_paste &= at.pos() > 0;
            }
            _ => {}
        }
        None
    }
}

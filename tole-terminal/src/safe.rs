//! Text that a terminal shows and does not obey.

use std::borrow::Cow;

/// `text` with its control codes and direction overrides spelled out. Tabs and line breaks stay,
/// and CRLF becomes LF.
///
/// ```
/// assert_eq!(tole_terminal::safe("\x1b[2Jok\r\n"), "\\x1b[2Jok\n");
/// ```
pub fn safe(text: &str) -> Cow<'_, str> {
    let shown = |c| acts(c) && !matches!(c, '\n' | '\t');
    if !text.contains(shown) {
        return text.into();
    }
    spell_out(&text.replace("\r\n", "\n"), shown).into()
}

/// Like [`safe`], but on one line: tabs and line breaks are spelled out too.
///
/// ```
/// assert_eq!(tole_terminal::safe_line("a\nb"), "a\\nb");
/// ```
pub fn safe_line(text: &str) -> Cow<'_, str> {
    if text.contains(acts) { spell_out(text, acts).into() } else { text.into() }
}

/// Whether `c` moves the cursor, begins a command or reorders what is shown.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spell_out(text: &str, wanted: impl Fn(char) -> bool) -> String {
    let mut spelled = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match u8::try_from(c) {
            _ if !wanted(c) => spelled.push(c),
            Ok(byte) => spelled.extend(byte.escape_ascii().map(char::from)),
            Err(_) => spelled.extend(c.escape_unicode()),
        }
    }
    spelled
}

/// [`safe`], for text whose pieces may part between a CR and its LF.
#[derive(Default)]
pub(crate) struct SafeStream {
    held_return: bool,
}

impl SafeStream {
    pub(crate) fn push(&mut self, piece: &str) -> String {
        let mut text = format!("{}{piece}", if self.held_return { "\r" } else { "" });
        self.held_return = text.ends_with('\r');
        if self.held_return {
            text.pop();
        }
        safe(&text).into_owned()
    }
}

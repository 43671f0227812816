use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};

/// The console. It is read as key events, which need no change of mode and are not echoed.
pub(crate) struct Tty {
    output: File,
    line: String,
}

/// The console holds unread keys without echoing them, so there is no mode to change.
pub(crate) fn hold_keys() {}

/// Looking would take the keys from the line editor, so this never says that any wait.
pub(crate) fn keys_wait() -> bool {
    false
}

/// Only a console that shows colour is known to obey escape codes.
pub(crate) fn is_capable() -> bool {
    false
}

pub(crate) fn regain_keys() -> bool {
    false
}

pub(super) fn restore() -> bool {
    false
}

impl Tty {
    /// `None` unless a standard stream is a console: a service can have one that nobody sees.
    pub(crate) fn open() -> Option<Self> {
        let attended = io::stdin().is_terminal() || io::stderr().is_terminal();
        let output = File::options().read(true).write(true).open("CONOUT$").ok()?;
        attended.then_some(Self { output, line: String::new() })
    }

    pub(crate) fn write(&mut self, text: &str) {
        // Only the standard streams turn UTF-8 into what the console expects.
        let _ = if io::stderr().is_terminal() {
            io::stderr().write_all(text.as_bytes())
        } else {
            self.output.write_all(text.as_bytes())
        };
    }

    /// Forgets what was typed and not yet read.
    pub(crate) fn discard_input(&mut self) -> io::Result<()> {
        self.line.clear();
        while event::poll(Duration::ZERO)? {
            event::read()?;
        }
        Ok(())
    }

    /// Returns once a key may wait, or `wait` has passed.
    pub(crate) fn wait_for_keys(&self, wait: Duration) {
        // The read that follows meets any error again.
        let _ = event::poll(wait);
    }

    /// The keys that wait, as a Unix terminal would send them.
    pub(crate) fn read_keys(&mut self) -> io::Result<Vec<u8>> {
        let mut keys = String::new();
        while let Some(key) = self.key(Duration::ZERO)? {
            keys.push(key);
        }
        Ok(keys.into_bytes())
    }

    /// A finished line, or nothing if there is none yet.
    pub(crate) fn read(&mut self, wait: Duration) -> io::Result<Vec<u8>> {
        match self.key(wait)? {
            Some('\r') => {
                self.write("\n");
                return Ok((std::mem::take(&mut self.line) + "\n").into_bytes());
            }
            Some('\x7f') => {
                let erase = self.line.pop().map_or("", |_| "\x08 \x08");
                self.write(erase);
            }
            Some(c) if !c.is_control() => {
                self.line.push(c);
                self.write(&c.to_string());
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    fn key(&mut self, wait: Duration) -> io::Result<Option<char>> {
        while event::poll(wait)? {
            let Event::Key(key) = event::read()? else { continue };
            match key.code {
                _ if key.kind == KeyEventKind::Release => {}
                KeyCode::Enter => return Ok(Some('\r')),
                KeyCode::Backspace => return Ok(Some('\x7f')),
                KeyCode::Esc => return Ok(Some('\x1b')),
                // AltGr arrives as Ctrl and Alt together, and types a character.
                KeyCode::Char(c @ 'a'..='z') if key.modifiers == KeyModifiers::CONTROL => {
                    return Ok(Some(char::from(c as u8 & 0x1f)));
                }
                KeyCode::Char(c) => return Ok(Some(c)),
                _ => {}
            }
        }
        Ok(None)
    }
}

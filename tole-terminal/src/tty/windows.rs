use std::{
    fs::File,
    io::{self, IsTerminal, Write},
    time::Duration,
};

use crossterm::event::{self, Event, KeyCode, KeyEventKind};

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
            Some(c) => {
                self.line.push(c);
                self.write(&c.to_string());
            }
            None => {}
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
                KeyCode::Char(c) => return Ok(Some(c)),
                _ => {}
            }
        }
        Ok(None)
    }
}

//! The person's terminal, apart from any pipes that the process was given.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use std::{io::ErrorKind, time::Duration};

pub(crate) use platform::{Tty, hold_keys, is_capable, keys_wait, regain_keys};
use tole_core::Cancel;

/// How long a wait for keys goes without looking for a cancellation.
pub(crate) const POLL: Duration = Duration::from_millis(20);
pub(crate) const BELL: &str = "\x07";

/// Puts the terminal's modes back as they were found. Call it before leaving the process in a way
/// that runs no destructors, such as from a signal handler's thread.
pub fn restore_terminal() {
    platform::restore();
}

/// The terminal in its usual modes, for as long as this lives.
pub(crate) struct Lent {
    was_held: bool,
}

impl Lent {
    pub(crate) fn new() -> Self {
        Self { was_held: platform::restore() }
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if self.was_held {
            hold_keys();
        }
    }
}

impl Tty {
    /// Tells a person who has turned away that a question waits.
    pub(crate) fn ring(&mut self) {
        self.write(BELL);
    }

    /// One line, without its line break. `None` at the end of input, or once `cancel` fires.
    /// Without a `cancel`, any signal that the process handles ends the wait.
    pub(crate) fn read_line(&mut self, cancel: Option<&Cancel>) -> Option<String> {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            if cancel.is_some_and(Cancel::is_cancelled) {
                break;
            }
            match self.read(if cancel.is_some() { POLL } else { Duration::from_secs(3600) }) {
                Ok(bytes) => line.extend(bytes),
                Err(error) if error.kind() == ErrorKind::Interrupted && cancel.is_some() => {}
                Err(_) => break,
            }
        }
        if line.ends_with(b"\n") {
            return Some(String::from_utf8_lossy(&line).trim().to_owned());
        }
        self.write("\n");
        None
    }
}

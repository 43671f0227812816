//! The clipboard.

use std::{
    env,
    io::Write,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{Style, tty::Tty};

/// Each platform's programs that copy their input, and the variable that each needs.
const PROGRAMS: &[(&[&str], &str)] = if cfg!(target_os = "macos") {
    &[(&["pbcopy"], "HOME")]
} else {
    &[
        (&["wl-copy"], "WAYLAND_DISPLAY"),
        (&["xclip", "-selection", "clipboard"], "DISPLAY"),
        (&["xsel", "--clipboard", "--input"], "DISPLAY"),
    ]
};

/// How text was put on the clipboard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Copied {
    /// A clipboard program took it.
    ByProgram,
    /// The terminal was asked to take it (OSC 52). It does not say whether it did.
    ByTerminal,
}

/// Puts `text` on the clipboard. `None` if there is neither a program nor a terminal to do so.
pub fn copy(text: &str) -> Option<Copied> {
    let mut usable = PROGRAMS.iter().filter(|(_, needs)| env::var_os(needs).is_some());
    if usable.any(|(words, _)| feed(words, text).is_some()) {
        return Some(Copied::ByProgram);
    }
    let mut tty = Tty::open().filter(|_| Style::stderr().is_coloured())?;
    tty.write(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text)));
    Some(Copied::ByTerminal)
}

fn feed(words: &[&str], text: &str) -> Option<()> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.env_remove("TOLE_DATABASE_URL").spawn().ok()?;
    let written = child.stdin.take()?.write_all(text.as_bytes());
    (child.wait().ok()?.success() && written.is_ok()).then_some(())
}

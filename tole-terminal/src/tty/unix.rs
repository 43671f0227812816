use std::{
    env,
    fs::File,
    io::{self, IsTerminal, Read, Write},
    mem,
    os::fd::AsFd,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::getpgrp,
    termios::{
        self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
    },
};

pub(crate) struct Tty {
    input: File,
    output: File,
}

/// A process has one terminal, and must be able to restore it from any thread.
static MODES: Mutex<Modes> = Mutex::new(Modes { found: None, held: false });

struct Modes {
    /// As they were at first, whatever a program that borrowed the terminal has made of them.
    found: Option<Termios>,
    held: bool,
}

/// Terminals on which the line editor leaves the editing to the system.
const DUMB: [&str; 3] = ["dumb", "cons25", "emacs"];

fn is_dumb() -> bool {
    env::var("TERM").is_ok_and(|name| DUMB.iter().any(|dumb| dumb.eq_ignore_ascii_case(&name)))
}

/// Whether the terminal can move its cursor, with colour or without.
pub(crate) fn is_capable() -> bool {
    env::var_os("TERM").is_some() && !is_dumb()
}

/// Makes keys typed on standard input wait unechoed and unchanged, with pastes marked as such.
/// Ctrl-C still signals.
pub(crate) fn hold_keys() {
    if is_dumb() {
        return;
    }
    let mut state = MODES.lock();
    state.found = state.found.take().or_else(|| termios::tcgetattr(io::stdin()).ok());
    let Some(mut modes) = state.found.clone() else { return };
    state.held = true;
    modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
    // Without this, Ctrl-C would throw away the message that waits.
    modes.local_modes |= LocalModes::NOFLSH;
    modes.input_modes -= InputModes::ICRNL;
    modes.special_codes[SpecialCodeIndex::VMIN] = 1;
    modes.special_codes[SpecialCodeIndex::VTIME] = 0;
    set(&modes, "\x1b[?2004h");
}

/// Holds the keys again if a shell has had the terminal since, as after Ctrl-Z and `fg`. Returns
/// whether it had.
pub(crate) fn regain_keys() -> bool {
    let is_cooked = |modes: Termios| modes.local_modes.contains(LocalModes::ICANON);
    let held = MODES.lock().held;
    let lost = held
        && !is_in_background(io::stdin())
        && termios::tcgetattr(io::stdin()).is_ok_and(is_cooked);
    if lost {
        hold_keys();
    }
    lost
}

fn is_in_background(terminal: impl AsFd) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|group| group != getpgrp())
}

/// Whether keys are held, and some wait.
pub(crate) fn keys_wait() -> bool {
    MODES.lock().held && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|count| count > 0)
}

/// Undoes [`hold_keys`], and returns whether there was anything to undo.
pub(super) fn restore() -> bool {
    let mut state = MODES.lock();
    let held = mem::take(&mut state.held);
    if let Some(found) = state.found.as_ref().filter(|_| held) {
        set(found, "\x1b[?2004l");
    }
    held
}

fn set(modes: &Termios, paste_mode: &str) {
    // It fails only if the terminal has gone, and then its modes no longer matter.
    let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
    if let Some(mut tty) = Tty::open() {
        tty.write(paste_mode);
    }
}

impl Tty {
    /// `None` if there is no terminal, or if the process is in its background, where a read would
    /// stop it for good.
    pub(crate) fn open() -> Option<Self> {
        let (input, output) = if io::stdin().is_terminal() && io::stderr().is_terminal() {
            let input = io::stdin().as_fd().try_clone_to_owned().ok()?;
            (input.into(), io::stderr().as_fd().try_clone_to_owned().ok()?.into())
        } else {
            let tty = File::options().read(true).write(true).open("/dev/tty").ok()?;
            (tty.try_clone().ok()?, tty)
        };
        (!is_in_background(&input)).then_some(Self { input, output })
    }

    pub(crate) fn write(&mut self, text: &str) {
        // A terminal that has gone away is noticed by the next read.
        let _ = self.output.write_all(text.as_bytes());
    }

    /// Forgets what was typed and not yet read.
    pub(crate) fn discard_input(&mut self) -> io::Result<()> {
        Ok(termios::tcflush(&self.input, QueueSelector::IFlush)?)
    }

    /// Returns once a key may wait, or `wait` has passed.
    pub(crate) fn wait_for_keys(&self, wait: Duration) {
        if is_in_background(&self.input) {
            thread::sleep(wait);
        } else if let Ok(wait) = Timespec::try_from(wait) {
            // The read that follows meets any error again.
            let _ = self.is_readable(wait);
        }
    }

    /// The keys that wait, as the terminal sent them. The end of input is an error.
    pub(crate) fn read_keys(&mut self) -> io::Result<Vec<u8>> {
        if is_in_background(&self.input) { Ok(Vec::new()) } else { self.read(Duration::ZERO) }
    }

    /// What was typed, or nothing if `wait` passes first. The end of input is an error.
    pub(crate) fn read(&mut self, wait: Duration) -> io::Result<Vec<u8>> {
        if !self.is_readable(Timespec::try_from(wait).map_err(io::Error::other)?)? {
            return Ok(Vec::new());
        }
        let mut bytes = [0; 4096];
        match self.input.read(&mut bytes)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(bytes[..count].to_vec()),
        }
    }

    #[cfg(not(target_vendor = "apple"))]
    fn is_readable(&self, wait: Timespec) -> io::Result<bool> {
        Ok(poll(&mut [PollFd::new(&self.input, PollFlags::IN)], Some(&wait))? > 0)
    }

    /// On macOS `poll` rejects `/dev/tty`, so there the waiting bytes are counted.
    #[cfg(target_vendor = "apple")]
    fn is_readable(&self, wait: Timespec) -> io::Result<bool> {
        let mut polled = [PollFd::new(&self.input, PollFlags::IN)];
        let ready = poll(&mut polled, Some(&wait))? > 0;
        if !polled[0].revents().contains(PollFlags::NVAL) {
            return Ok(ready);
        }
        let nap = Timespec::try_from(super::POLL).map_err(io::Error::other)?;
        poll(&mut [], Some(&wait.min(nap)))?;
        Ok(rustix::io::ioctl_fionread(&self.input)? > 0)
    }
}

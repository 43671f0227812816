//! The binary on a pseudo-terminal, and what an emulator makes of its output.

use std::{
    fs::File,
    io::{Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    process::{Child, Command},
    time::{Duration, Instant},
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::{Mode, OFlags},
    io::FdFlags,
    process::{Pid, Signal},
    pty,
    termios::{self, LocalModes, Winsize},
};

use crate::support::{World, wait_until};

const ROWS: u16 = 200;
const COLUMNS: u16 = 100;

pub(crate) struct Pty {
    child: Child,
    keyboard: File,
    /// Kept open, so that its modes can be read once the child has gone.
    terminal: File,
    emulator: vt100::Parser,
    bytes: Vec<u8>,
}

impl Pty {
    /// `tole chat ARGS`, once it shows its prompt.
    pub(crate) fn chat(world: &World, args: &[&str]) -> Self {
        let mut pty = Self::start(world, &[&["chat"], args].concat(), |_| {});
        pty.prompt();
        pty
    }

    /// `tole ARGS` on a controlling terminal. `adjust` may redirect its streams.
    #[allow(unsafe_code)]
    pub(crate) fn start(world: &World, args: &[&str], adjust: impl FnOnce(&mut Command)) -> Self {
        let keyboard = pty::openpt(pty::OpenptFlags::RDWR | pty::OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&keyboard, FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&keyboard).and_then(|()| pty::unlockpt(&keyboard)).unwrap();
        let name = pty::ptsname(&keyboard, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let terminal = File::from(rustix::fs::open(&*name, flags, Mode::empty()).unwrap());
        let size = Winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&terminal, size).unwrap();

        let mut command = world.tole(args);
        let end = || terminal.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).env("TERM", "xterm");
        adjust(&mut command);
        let controlling = end();
        // SAFETY: it is one system call, which is safe between fork and exec.
        unsafe {
            command.pre_exec(move || Ok(rustix::process::ioctl_tiocsctty(controlling.as_fd())?));
        }
        let emulator = vt100::Parser::new(ROWS, COLUMNS, 0);
        let child = command.spawn().unwrap();
        Self { child, keyboard: keyboard.into(), terminal, emulator, bytes: Vec::new() }
    }

    pub(crate) fn keys(&mut self, keys: impl AsRef<[u8]>) -> &mut Self {
        self.keyboard.write_all(keys.as_ref()).unwrap();
        self
    }

    /// Pastes as a terminal does, which marks the paste only if it was asked to.
    pub(crate) fn paste(&mut self, text: &str) -> &mut Self {
        self.pump();
        assert!(self.screen().bracketed_paste(), "pastes are not marked");
        self.keys(format!("\x1b[200~{}\x1b[201~", text.replace('\n', "\r")))
    }

    /// Enters a line, and waits for `answer` and then the next prompt.
    #[track_caller]
    pub(crate) fn enter(&mut self, line: &str, answer: &str) -> &mut Self {
        let before = self.text().matches(answer).count();
        self.keys(line).keys("\r");
        self.wait(answer, |text| text.matches(answer).count() > before).prompt()
    }

    #[track_caller]
    pub(crate) fn shows(&mut self, words: &str) -> &mut Self {
        self.wait(words, |text| text.contains(words))
    }

    #[track_caller]
    pub(crate) fn prompt(&mut self) -> &mut Self {
        self.wait("the prompt", |text| text.trim_end().ends_with("\n>"))
    }

    #[track_caller]
    pub(crate) fn wait(&mut self, what: &str, seen: impl Fn(&str) -> bool) -> &mut Self {
        let began = Instant::now();
        while !seen(&self.text()) {
            assert!(began.elapsed() < Duration::from_secs(30), "no {what:?} in:\n{}", self.text());
            self.pump();
        }
        self
    }

    fn pump(&mut self) {
        let wait = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
        let mut bytes = [0; 4096];
        while poll(&mut [PollFd::new(&self.keyboard, PollFlags::IN)], Some(&wait)) == Ok(1) {
            let Ok(count @ 1..) = self.keyboard.read(&mut bytes) else { break };
            self.emulator.process(&bytes[..count]);
            self.bytes.extend(&bytes[..count]);
        }
    }

    pub(crate) fn screen(&self) -> &vt100::Screen {
        self.emulator.screen()
    }

    /// What a person sees.
    pub(crate) fn text(&self) -> String {
        self.screen().contents()
    }

    /// What the terminal was sent.
    pub(crate) fn raw(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    pub(crate) fn signal(&mut self, signal: Signal) -> &mut Self {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
        self
    }

    /// Waits for the exit, and checks that the terminal is as it was found.
    #[track_caller]
    pub(crate) fn exits(&mut self, code: i32) -> &mut Self {
        wait_until("tole exits", || {
            self.pump();
            self.child.try_wait().unwrap().is_some()
        });
        self.pump();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{}", self.text());
        // Some systems take the terminal away with the session's leader.
        if let Ok(modes) = termios::tcgetattr(&self.terminal) {
            let usual = LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
            assert_eq!(modes.local_modes & (usual | LocalModes::NOFLSH), usual);
            assert!(modes.input_modes.contains(termios::InputModes::ICRNL));
        }
        assert!(!self.screen().bracketed_paste() && !self.screen().alternate_screen());
        self
    }

    /// Ctrl-D.
    #[track_caller]
    pub(crate) fn leave(&mut self) -> &mut Self {
        self.prompt().keys("\x04").exits(0)
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::AsFd,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    process::getpgrp,
    termios::{self, QueueSelector},
};

pub(crate) struct Tty {
    input: File,
    output: File,
}

pub(super) fn restore() {}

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
        let background = termios::tcgetpgrp(&input).is_ok_and(|group| group != getpgrp());
        (!background).then_some(Self { input, output })
    }

    pub(crate) fn write(&mut self, text: &str) {
        // A terminal that has gone away is noticed by the next read.
        let _ = self.output.write_all(text.as_bytes());
    }

    /// Forgets what was typed and not yet read.
    pub(crate) fn discard_input(&mut self) -> io::Result<()> {
        Ok(termios::tcflush(&self.input, QueueSelector::IFlush)?)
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

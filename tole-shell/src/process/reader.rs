//! A pipe that a thread reads to its end.

use std::{
    io::{self, PipeWriter, Read},
    sync::mpsc,
    thread,
    time::Duration,
};

/// Once every known writer has ended, only a daemon can hold the pipe open for longer than this.
const END: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct Reader {
    closed: mpsc::Receiver<()>,
}

impl Reader {
    /// Makes a pipe, and hands whatever is written to it to `sink`.
    pub(super) fn start(
        mut sink: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<(Self, PipeWriter)> {
        let (mut pipe, writer) = io::pipe()?;
        let (open, closed) = mpsc::channel();
        thread::Builder::new().spawn(move || {
            let _open = open;
            let mut buffer = vec![0; 64 << 10];
            loop {
                match pipe.read(&mut buffer) {
                    Ok(count @ 1..) => sink(&buffer[..count]),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break,
                }
            }
        })?;
        Ok((Self { closed }, writer))
    }

    /// Waits for the last output of processes that have ended.
    pub(crate) fn wait_for_end(&self) {
        let _ = self.closed.recv_timeout(END);
    }
}

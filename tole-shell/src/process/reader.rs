//! A pipe that a thread reads to its end.

use std::{
    io::{self, Read},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tole_core::{Secrets, text::Clipper};

use super::live::Live;

/// How long output may trail its command: a background child can hold the pipe open for ever.
const DRAIN: Duration = Duration::from_millis(200);
/// With no other writer the end is sure to come, however busy the machine is.
const END: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Buffers {
    capture: Option<Clipper>,
    live: Option<Live>,
}

pub(super) struct Reader {
    buffers: Arc<Mutex<Buffers>>,
    closed: mpsc::Receiver<()>,
}

impl Reader {
    pub(super) fn start(
        mut pipe: impl Read + Send + 'static,
        bytes_max: usize,
        is_followed: bool,
    ) -> io::Result<Self> {
        let capture = Some(Clipper::new(bytes_max));
        let buffers =
            Arc::new(Mutex::new(Buffers { capture, live: is_followed.then(Live::default) }));
        let (open, closed) = mpsc::channel();
        let shared = Arc::clone(&buffers);
        thread::Builder::new().spawn(move || {
            let _open = open;
            let mut buffer = vec![0; 64 << 10];
            loop {
                match pipe.read(&mut buffer) {
                    Ok(count @ 1..) => {
                        let Buffers { capture, live } = &mut *shared.lock();
                        capture.iter_mut().for_each(|capture| capture.push(&buffer[..count]));
                        live.iter_mut().for_each(|live| live.push(&buffer[..count]));
                    }
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Ok(0) | Err(_) => break,
                }
            }
        })?;
        Ok(Self { buffers, closed })
    }

    /// The text that has come since the last call.
    pub(super) fn take_live(&self) -> String {
        self.buffers.lock().live.as_mut().map(Live::take).unwrap_or_default()
    }

    pub(super) fn wait_for_end(&self, others_hold_it: bool) {
        let _ = self.closed.recv_timeout(if others_hold_it { DRAIN } else { END });
    }

    /// What was read, and how many bytes were left out. The thread goes on discarding, so a
    /// background writer meets no broken pipe.
    pub(super) fn finish(self, secrets: Option<&Secrets>) -> (String, u64) {
        let buffers = std::mem::take(&mut *self.buffers.lock());
        buffers.capture.map(|capture| capture.finish(secrets)).unwrap_or_default()
    }
}

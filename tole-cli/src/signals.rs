//! Ctrl-C, SIGTERM and SIGHUP. While a turn runs they cancel it, so that its end is recorded and
//! its command stopped; at any other time they end the process.

use std::{process, sync::Arc, thread, time::Duration};

use parking_lot::Mutex;
use tole_core::Cancel;

use crate::error::{Exit, Result};

/// How long a turn may take to wind down before the process ends anyway. That is as safe as any
/// other crash.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Signals {
    cancel: Cancel,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    busy: usize,
    /// Ctrl-C ends the turn but not the process.
    stays: bool,
    leaving: bool,
}

impl Signals {
    /// Starts to watch. Call it once in a process.
    pub(crate) fn watch() -> Result<Self> {
        let signals = Self { cancel: Cancel::new(), shared: Arc::default() };
        listen(signals.clone())?;
        Ok(signals)
    }

    /// The handle to give to sessions.
    pub(crate) fn cancel(&self) -> Cancel {
        self.cancel.clone()
    }

    /// Makes Ctrl-C end only the turn, as a chat wants.
    pub(crate) fn stay_after_interrupt(&self) {
        self.shared.lock().stays = true;
    }

    /// Whether a signal has asked the process to end.
    pub(crate) fn leaving(&self) -> bool {
        self.shared.lock().leaving
    }

    /// Does `work`, which signals cancel rather than kill.
    pub(crate) fn busy<T>(&self, work: impl FnOnce() -> T) -> T {
        self.shared.lock().busy += 1;
        let done = work();
        self.shared.lock().busy -= 1;
        done
    }

    fn receive(&self, is_interrupt: bool) {
        let mut shared = self.shared.lock();
        if shared.busy > 0 && shared.stays && is_interrupt {
            drop(shared);
            return self.cancel.cancel();
        }
        if shared.busy == 0 || std::mem::replace(&mut shared.leaving, true) && is_interrupt {
            exit();
        }
        drop(shared);
        self.cancel.cancel_for_good();
        thread::spawn(|| {
            thread::sleep(GRACE);
            exit()
        });
    }
}

fn exit() -> ! {
    tole_terminal::restore_terminal();
    crate::home::close();
    process::exit(Exit::Interrupted as i32)
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn listen(signals: Signals) -> Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    // Catching SIGXFSZ turns a file size limit into an error that can be reported.
    let mut incoming = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    // `nohup` works by leaving this signal ignored, which a handler would undo.
    // SAFETY: ignoring a signal runs no code, and nothing else in the process handles this one.
    if unsafe { libc::signal(SIGHUP, libc::SIG_IGN) } != libc::SIG_IGN {
        incoming.add_signal(SIGHUP)?;
    }
    thread::Builder::new().spawn(move || {
        for signal in incoming.forever().filter(|signal| *signal != SIGXFSZ) {
            signals.receive(signal == SIGINT);
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
fn listen(signals: Signals) -> Result<()> {
    ctrlc::set_handler(move || signals.receive(true)).map_err(crate::error::CliError::new)
}

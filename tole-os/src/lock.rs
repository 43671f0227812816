use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::private_file;

/// Long enough to outlast a reader's [`Lock::is_held`], and a killed holder's exit.
const PATIENCE: Duration = Duration::from_millis(400);

/// An exclusive lock on a file. The system releases it when its holder dies.
///
/// The file must never be deleted while anyone may want the lock: the next taker would lock a new
/// file of the same name.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Takes the lock, however long that takes.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        let file = open(path)?;
        file.lock()?;
        Ok(Self(file))
    }

    /// Takes the lock, or returns `None` within half a second if another holds it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let (file, began) = (open(path)?, Instant::now());
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Self(file))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > PATIENCE => return Ok(None),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    /// Whether anyone holds the lock now. Creates nothing and never waits.
    pub fn is_held(path: &Path) -> bool {
        File::open(path)
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

impl Drop for Lock {
    /// Closing is not enough: a child between fork and exec shares the open file, and its lock.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> io::Result<File> {
    private_file().create(true).truncate(false).open(path)
}

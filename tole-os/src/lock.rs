use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::private::private_file;

/// Long enough to outlast a reader's [`Lock::is_held`], and a killed holder's exit.
const PATIENCE: Duration = Duration::from_millis(400);

/// An exclusive lock on a file. The system releases it when its holder dies.
///
/// Only its holder may delete the file, with [`Lock::remove_file`]: otherwise the next taker would
/// lock a new file of the same name.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Takes the lock, however long that takes.
    pub fn acquire(path: &Path) -> io::Result<Self> {
        loop {
            let file = open(path)?;
            file.lock()?;
            if has_name(&file)? {
                return Ok(Self(file));
            }
        }
    }

    /// Takes the lock, or returns `None` within half a second if another holds it.
    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        let began = Instant::now();
        loop {
            match Self::acquire_if_free(path)? {
                None if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(5)),
                lock => return Ok(lock),
            }
        }
    }

    /// Takes the lock, or returns `None` at once if another holds it or is looking at it.
    pub fn acquire_if_free(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let file = open(path)?;
            match file.try_lock() {
                Ok(()) if has_name(&file)? => return Ok(Some(Self(file))),
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Deletes the lock's file at `path`, and releases the lock. On Windows the file stays, because
    /// a waiting taker could not tell that it is gone.
    pub fn remove_file(self, path: &Path) -> io::Result<()> {
        if cfg!(unix) { std::fs::remove_file(path) } else { Ok(()) }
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

/// A lock on a file that its last holder deleted keeps nobody out.
#[cfg(unix)]
fn has_name(file: &File) -> io::Result<bool> {
    Ok(std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0)
}

#[cfg(not(unix))]
fn has_name(_: &File) -> io::Result<bool> {
    Ok(true)
}

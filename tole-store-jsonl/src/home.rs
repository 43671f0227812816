//! Where each thing is kept, and file operations whose errors name the file.

use std::{
    io::{self, ErrorKind},
    ops::Range,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use tole_core::{SessionId, StorageError};

use crate::{
    STORAGE_VERSION,
    disk::{Access, Disk, DiskFile, DiskLock, Flush, LockWait, Stat},
    line,
};

pub(crate) type Result<T, E = StorageError> = std::result::Result<T, E>;

pub(crate) const KIND: &str = "jsonl";
const COPY_BYTES: u64 = 256 << 10;

/// What the simulation changes, so that short conversations reach every path.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// The storage version that is written.
    pub version: u32,
    /// How much of a log lies between two checkpoints.
    pub checkpoint_bytes: u64,
    /// How many logs a listing must have had to open before it saves the catalogue.
    pub catalogue_misses: usize,
    /// Whether a writer writes unvouched lines again. Off only to show that it must.
    pub write_again: bool,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            version: STORAGE_VERSION,
            checkpoint_bytes: 64 << 10,
            catalogue_misses: 32,
            write_again: true,
        }
    }
}

/// The `sessions` folder. Only logs come and go directly in it, so its time of change tells
/// whether another program has added one.
pub(crate) struct Home {
    pub(crate) disk: Box<dyn Disk>,
    pub(crate) sessions: PathBuf,
    pub(crate) tuning: Tuning,
}

impl Home {
    pub(crate) fn log(&self, id: SessionId) -> PathBuf {
        self.sessions.join(format!("{id}.jsonl"))
    }

    /// Holds logs that are not in their place: new ones, rewritten ones, and those being removed.
    pub(crate) fn drafts(&self) -> PathBuf {
        self.sessions.join("drafts")
    }

    pub(crate) fn draft(&self, id: SessionId) -> PathBuf {
        self.drafts().join(id.to_string())
    }

    pub(crate) fn all_blobs(&self) -> PathBuf {
        self.sessions.join("blobs")
    }

    pub(crate) fn blobs(&self, id: SessionId) -> PathBuf {
        self.all_blobs().join(id.to_string())
    }

    pub(crate) fn lock_file(&self, id: SessionId) -> PathBuf {
        self.sessions.join("locks").join(id.to_string())
    }

    /// Holds only what can be rebuilt from the logs.
    pub(crate) fn index(&self) -> PathBuf {
        self.sessions.join("index")
    }

    /// Makes the folders that a writer needs.
    pub(crate) fn prepare(&self) -> Result<()> {
        let folders = [self.sessions.join("locks"), self.index(), self.all_blobs(), self.drafts()];
        if folders.iter().all(|folder| self.disk.stat(folder).is_ok()) {
            return Ok(());
        }
        let [first @ .., last] = &folders;
        self.create_folder(&self.sessions)?;
        first.iter().try_for_each(|folder| self.create_folder(folder))?;
        // A process that died here may have made any of these, so all are flushed. The last folder
        // is made afterwards, and so shows that they were.
        for folder in self.sessions.ancestors() {
            match self.disk.flush_folder(folder, Flush::Home) {
                Err(error) if folder != self.sessions && is_out_of_reach(&error) => break,
                flushed => flushed.at("flush", folder)?,
            }
        }
        self.create_folder(last)
    }

    /// Takes the lock of a session's one writer.
    pub(crate) fn lock(&self, id: SessionId, wait: LockWait) -> Result<Box<dyn DiskLock>> {
        let path = self.lock_file(id);
        self.disk.lock(&path, wait).at("lock", &path)?.ok_or(StorageError::InUse(id))
    }

    pub(crate) fn has_writer(&self, id: SessionId) -> bool {
        self.disk.is_locked(&self.lock_file(id))
    }

    pub(crate) fn open(&self, path: PathBuf, access: Access) -> Result<Handle> {
        let verb = if access == Access::Read { "read" } else { "write" };
        Ok(Handle { file: self.disk.open(&path, access).at(verb, &path)?, path })
    }

    /// Opens a file that need not exist.
    pub(crate) fn find(&self, path: PathBuf, access: Access) -> Result<Option<Handle>> {
        match self.open(path, access) {
            Err(StorageError::Io { cause, .. }) if is_absent(&cause) => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub(crate) fn open_log(&self, id: SessionId, access: Access) -> Result<Handle> {
        self.find(self.log(id), access)?.ok_or_else(|| StorageError::NotFound(id.to_string()))
    }

    /// Creates an empty file. An old one is unlinked and never cut short, because after a power cut
    /// a draft's name can come back as a second name of the log that it became.
    pub(crate) fn create(&self, path: PathBuf) -> Result<Handle> {
        self.remove_file(&path)?;
        self.open(path, Access::Create)
    }

    /// Adds a line to a short list, and flushes the file but not its folder.
    pub(crate) fn add_row(&self, path: PathBuf, row: &impl Serialize, why: Flush) -> Result<()> {
        let file = self.open(path, Access::Create)?;
        let len = file.stat()?.len;
        // The line before may be torn, or only seem to be on the disk.
        let mut bytes = if len > 0 { vec![b'\n'] } else { Vec::new() };
        line::push(&mut bytes, row);
        file.write(&bytes, len)?;
        file.flush(why)
    }

    /// The lines of such a list, without those that were torn.
    pub(crate) fn rows<T: DeserializeOwned>(&self, path: PathBuf) -> Result<Vec<T>> {
        let Some(file) = self.find(path, Access::Read)? else { return Ok(Vec::new()) };
        let bytes = file.read_all()?;
        Ok(line::split(&bytes).filter_map(|text| line::object(text).ok()).collect())
    }

    pub(crate) fn stat(&self, path: &Path) -> Result<Option<Stat>> {
        or_absent(self.disk.stat(path)).at("read", path)
    }

    pub(crate) fn names(&self, folder: &Path) -> Result<Vec<String>> {
        Ok(or_absent(self.disk.names(folder)).at("list", folder)?.unwrap_or_default())
    }

    pub(crate) fn create_folder(&self, path: &Path) -> Result<()> {
        self.disk.create_folder(path).at("create", path)
    }

    pub(crate) fn flush_folder(&self, path: &Path, why: Flush) -> Result<()> {
        self.disk.flush_folder(path, why).at("flush", path)
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.disk.rename(from, to).at("write", to)
    }

    pub(crate) fn remove_file(&self, path: &Path) -> Result<()> {
        or_absent(self.disk.remove_file(path)).at("remove", path).map(drop)
    }
}

/// The session whose log has this file name.
pub(crate) fn log_id(name: &str) -> Option<SessionId> {
    // An id has other spellings, under which its log would not be found.
    let is_plain = |stem: &&str| stem.len() == 36 && !stem.bytes().any(|b| b.is_ascii_uppercase());
    name.strip_suffix(".jsonl").filter(is_plain)?.parse().ok()
}

/// An open file and its path.
pub(crate) struct Handle {
    file: Box<dyn DiskFile>,
    pub(crate) path: PathBuf,
}

impl Handle {
    pub(crate) fn stat(&self) -> Result<Stat> {
        self.file.stat().at("read", &self.path)
    }

    /// Puts `range` in `buffer`. A writer may have cut a torn tail off meanwhile; what is gone
    /// reads as zeros, and so as a torn tail.
    pub(crate) fn read(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<()> {
        buffer.resize((range.end - range.start) as usize, 0);
        let count = self.file.read_at(buffer, range.start).at("read", &self.path)?;
        buffer[count..].fill(0);
        Ok(())
    }

    pub(crate) fn read_all(&self) -> Result<Vec<u8>> {
        let len = self.stat()?.len;
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len as usize).map_err(io::Error::from).at("read", &self.path)?;
        self.read(0..len, &mut bytes)?;
        Ok(bytes)
    }

    /// Hands `range` to `take` a piece at a time, each with its offset.
    pub(crate) fn pieces(
        &self,
        range: Range<u64>,
        mut take: impl FnMut(&[u8], u64) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = Vec::new();
        for start in range.clone().step_by(COPY_BYTES as usize) {
            self.read(start..range.end.min(start + COPY_BYTES), &mut buffer)?;
            take(&buffer, start)?;
        }
        Ok(())
    }

    pub(crate) fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).at("write", &self.path)
    }

    pub(crate) fn truncate(&self, len: u64) -> Result<()> {
        self.file.truncate(len).at("write", &self.path)
    }

    pub(crate) fn flush(&self, why: Flush) -> Result<()> {
        self.file.flush(why).at("flush", &self.path)
    }
}

/// Says what was tried, and on which file.
pub(crate) trait IoContext<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| StorageError::Io {
            action: format!("{verb} {}", path.display()),
            cause,
        })
    }
}

pub(crate) fn or_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) fn unless_full<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(StorageError::Io { cause, .. }) if tole_os::is_disk_full(&cause) => Ok(None),
        result => result.map(Some),
    }
}

fn is_absent(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}

/// A folder that cannot be flushed for one of these reasons is not one that tole has written to.
fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}

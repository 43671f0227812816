//! All that the store asks of a file system, so that a simulated one can take its place.

use std::{
    fs::{self, File, Metadata},
    io,
    path::Path,
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use tole_os::Lock;

/// A file system.
pub trait Disk: Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>>;
    /// Describes a file or a folder.
    fn stat(&self, path: &Path) -> io::Result<Stat>;
    /// The names in a folder.
    fn names(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// The names in a folder, each with its description if that can be had.
    fn stats(&self, folder: &Path) -> io::Result<Vec<(String, Option<Stat>)>>;
    /// Creates a folder and its parents, unless they exist.
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn flush_folder(&self, path: &Path, why: Flush) -> io::Result<()>;
    /// Gives a file a new name, in place of any file that has it.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file.
    fn remove_file(&self, path: &Path) -> io::Result<()>;
    /// Removes a folder and all in it.
    fn remove_folder(&self, path: &Path) -> io::Result<()>;
    /// Takes a lock that dies with its holder, or returns `None` if another keeps it.
    fn lock(&self, path: &Path, wait: LockWait) -> io::Result<Option<Box<dyn DiskLock>>>;
    /// Whether anyone holds that lock.
    fn is_locked(&self, path: &Path) -> bool;
}

/// An open file.
pub trait DiskFile: Send {
    /// Describes it.
    fn stat(&self) -> io::Result<Stat>;
    /// Reads until `buffer` is full or the file ends, and returns how much was read.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Writes all of `bytes`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Cuts it off.
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// Makes its bytes durable.
    fn flush(&self, why: Flush) -> io::Result<()>;
}

/// A lock, released when it is dropped.
pub trait DiskLock: Send {
    /// Releases it and deletes its file.
    fn remove_file(self: Box<Self>, path: &Path) -> io::Result<()>;
}

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// To read.
    Read,
    /// To read and write.
    Write,
    /// To read and write, created empty if it is absent.
    Create,
}

/// How long to wait for a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockWait {
    /// Not at all.
    Never,
    /// Under a second.
    Brief,
    /// Until it is free.
    Forever,
}

/// Enough about a file to notice that it has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stat {
    /// Its size.
    pub len: u64,
    /// When it last changed.
    pub modified_ns: u64,
    /// Tells it from another file that takes its name.
    pub identity: u64,
}

/// The reason for a flush. The simulation leaves out each in turn, to show that it is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flush {
    /// The folders above the logs, when the store is first written to.
    Home,
    /// A new log, before it gets its name.
    Draft,
    /// A compacted or migrated log, before it takes the old one's place.
    Rewrite,
    /// The folder in which a log has just got its name.
    Placed,
    /// That folder again, if the writer who named the log may not have lived to flush it.
    Adopted,
    /// A log, for a commit that must be durable.
    Commit,
    /// A log whose torn tail was removed.
    Cut,
    /// A torn tail that was saved, or the note of it.
    Tail,
    /// The folder that names a log or a draft, before a blob that only that name leads to.
    Anchor,
    /// A blob.
    Blob,
    /// The folder that has got a blob or a saved tail.
    BlobName,
    /// The folder that holds that folder.
    BlobFolder,
    /// The index of names, before the commit that takes a name.
    Claim,
    /// The index of names, after it was filled from the logs.
    Reindex,
    /// The list of removals.
    Removal,
    /// A folder that a removal has changed.
    Erase,
}

/// The system's own file system.
pub(crate) struct OsDisk;

fn describe(metadata: &Metadata) -> Stat {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Stat {
        len: metadata.len(),
        modified_ns: modified.unwrap_or_default().as_nanos() as u64,
        identity: tole_os::file_identity(metadata),
    }
}

fn name_of(entry: &fs::DirEntry) -> String {
    entry.file_name().into_string().unwrap_or_else(|name| name.to_string_lossy().into())
}

impl Disk for OsDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn DiskFile>> {
        let mut options = tole_os::private_file();
        options.write(access != Access::Read).create(access == Access::Create);
        Ok(Box::new(options.open(path)?))
    }

    fn stat(&self, path: &Path) -> io::Result<Stat> {
        Ok(describe(&fs::metadata(path)?))
    }

    fn names(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(name_of(&entry?))).collect()
    }

    fn stats(&self, folder: &Path) -> io::Result<Vec<(String, Option<Stat>)>> {
        let stat = |entry: fs::DirEntry| {
            // What is known of a link says nothing about its target.
            let metadata = entry.metadata().ok().filter(|metadata| !metadata.is_symlink());
            (name_of(&entry), metadata.as_ref().map(describe))
        };
        fs::read_dir(folder)?.map(|entry| entry.map(stat)).collect()
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        tole_os::private_dir().create(path)
    }

    fn flush_folder(&self, path: &Path, _: Flush) -> io::Result<()> {
        tole_os::flush_dir(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove_file(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_folder(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir_all(path)
    }

    fn lock(&self, path: &Path, wait: LockWait) -> io::Result<Option<Box<dyn DiskLock>>> {
        let lock = match wait {
            LockWait::Never => Lock::acquire_if_free(path)?,
            LockWait::Brief => Lock::try_acquire(path)?,
            LockWait::Forever => Some(Lock::acquire(path)?),
        };
        Ok(lock.map(|lock| Box::new(lock) as _))
    }

    fn is_locked(&self, path: &Path) -> bool {
        Lock::is_held(path)
    }
}

impl DiskFile for File {
    fn stat(&self) -> io::Result<Stat> {
        Ok(describe(&self.metadata()?))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        tole_os::read_at(self, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        tole_os::write_at(self, bytes, offset)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn flush(&self, _: Flush) -> io::Result<()> {
        self.sync_data()
    }
}

impl DiskLock for Lock {
    fn remove_file(self: Box<Self>, path: &Path) -> io::Result<()> {
        Lock::remove_file(*self, path)
    }
}

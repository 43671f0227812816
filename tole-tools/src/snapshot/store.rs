//! The private folder that holds the copies, once for all sessions.
//!
//! | Path | Holds |
//! |---|---|
//! | `objects/HASH` | The bytes of a file, or a manifest |
//! | `sessions/ID/HASH` | Nothing. It says that the session needs that object |
//! | `sessions/ID/HASH.manifest` | Nothing. The session needs that manifest, and all that it names |
//! | `sessions/ID/CALL.json` | What a command changed |
//! | `running/ID.CALL/` | What is needed only until a command's changes are known |
//! | `mirrors/`, `workspaces/` | Links to git's objects, and what spares the next snapshot work |

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::SystemTime,
};

use sha2::{Digest as _, Sha256};
use tole_core::{CallId, Digest, SessionId};

use super::{name, stat::Stat};
use crate::files::disk;

pub(super) const MANIFEST_EXTENSION: &str = "manifest";
/// A smaller file is hashed before it is written, since it may be there already.
const IN_MEMORY_BYTES_MAX: u64 = 4 << 20;
/// Flushes that wait together share a commit of the file system's journal.
const FLUSH_THREADS_MAX: usize = 16;

/// The copies that make changes undoable: exact, for their owner alone, and outside the record.
///
/// A [`Toolbox`](crate::Toolbox) with a data folder fills it. Pass it to [`Undo`](crate::Undo) to
/// put files back, and [`erase`](Self::erase) a session's copies when the session is removed. They
/// expire by themselves, by age and by total size. Any number of processes may use it at once.
#[derive(Clone, Debug)]
pub struct Snapshots {
    data_dir: PathBuf,
}

impl Snapshots {
    /// The copies under `data_dir`, in its folder `snapshots`. Nothing is created yet.
    pub fn new(data_dir: impl AsRef<Path>) -> Self {
        let data_dir = data_dir.as_ref();
        Self { data_dir: std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.to_owned()) }
    }

    pub(super) fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The data folder as the record can hold it.
    pub(crate) fn recorded_dir(&self) -> PathBuf {
        self.data_dir.to_string_lossy().into_owned().into()
    }

    pub(super) fn path(&self, part: &str) -> PathBuf {
        self.data_dir.join("snapshots").join(part)
    }

    pub(super) fn session_folder(&self, session: SessionId) -> PathBuf {
        self.path("sessions").join(session.to_string())
    }

    pub(super) fn running_folder(&self, session: SessionId, call: &CallId) -> PathBuf {
        self.path("running").join(format!("{session}.{}", file_name(call.as_str())))
    }

    pub(super) fn changeset_file(&self, session: SessionId, call: &CallId) -> PathBuf {
        self.session_folder(session).join(file_name(call.as_str()) + ".json")
    }

    pub(crate) fn object(&self, digest: &Digest) -> PathBuf {
        self.path("objects").join(digest.to_string())
    }

    /// An object's bytes, unless it has expired or is damaged.
    pub(crate) fn read(&self, digest: &Digest) -> Option<Vec<u8>> {
        fs::read(self.object(digest)).ok().filter(|bytes| Digest::of(bytes) == *digest)
    }

    /// Writers share this lock, and whoever removes objects holds it alone.
    pub(super) fn lock_file(&self) -> io::Result<File> {
        tole_os::private_file().create(true).truncate(false).open(self.path("lock"))
    }

    /// Starts to add objects for a session.
    pub(crate) fn batch(&self, session: SessionId) -> io::Result<Batch<'_>> {
        tole_os::create_private_dir(&self.path("objects"))?;
        let lock = self.lock_file()?;
        lock.lock_shared()?;
        let references = self.session_folder(session);
        tole_os::private_dir().create(&references)?;
        Ok(Batch { store: self, references, staged: HashMap::new(), bytes: 0, lock })
    }
}

/// A name for any text that is safe in a path.
pub(super) fn file_name(text: &str) -> String {
    format!("{:.32}", Digest::of(text))
}

/// Objects on their way in. Each gets its name only once its bytes are durable, and nothing is
/// flushed if all of them were there already.
pub(crate) struct Batch<'a> {
    store: &'a Snapshots,
    references: PathBuf,
    staged: HashMap<Digest, PathBuf>,
    /// How much was new.
    pub(super) bytes: u64,
    lock: File,
}

impl Batch<'_> {
    pub(crate) fn add(&mut self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.has(&digest, bytes.len() as u64) {
            self.stage(|file| file.write_all(bytes).map(|()| digest))?;
        }
        Ok(digest)
    }

    /// Adds a file's bytes, or a link's target. Returns `None` if it cannot be opened.
    pub(crate) fn add_file(&mut self, path: &Path, stat: &Stat) -> io::Result<Option<Digest>> {
        if stat.is_link {
            return link_target(path).ok().map(|target| self.add(&target)).transpose();
        }
        let Ok(mut source) = disk::open(path) else { return Ok(None) };
        if stat.size > IN_MEMORY_BYTES_MAX {
            return self.stage(|file| copy_and_hash(&mut source, file)).map(Some);
        }
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes)?;
        self.add(&bytes).map(Some)
    }

    pub(super) fn has(&self, digest: &Digest, size: u64) -> bool {
        self.staged.contains_key(digest)
            || fs::metadata(self.store.object(digest)).is_ok_and(|object| object.len() == size)
    }

    fn stage(&mut self, write: impl FnOnce(&mut File) -> io::Result<Digest>) -> io::Result<Digest> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let unique = (std::process::id(), SystemTime::now(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = self.store.path("objects").join(file_name(&format!("{unique:?}")) + ".tmp");
        let mut file = tole_os::private_file().create_new(true).open(&path)?;
        let written = write(&mut file).and_then(|digest| Ok((digest, file.metadata()?.len())));
        match written {
            Ok((digest, size)) if !self.has(&digest, size) => {
                self.bytes += size;
                self.staged.insert(digest, path);
            }
            _ => fs::remove_file(path)?,
        }
        Ok(written?.0)
    }

    /// Keeps an object for as long as the session's copies last.
    pub(crate) fn refer_to(&self, digest: &Digest) -> io::Result<()> {
        touch(&self.references.join(digest.to_string()))
    }

    /// Keeps a manifest and what it names, in place of the session's last one.
    pub(super) fn refer_to_manifest(&self, digest: &Digest) -> io::Result<()> {
        let reference = self.references.join(format!("{digest}.{MANIFEST_EXTENSION}"));
        if !reference.exists() {
            for other in children(&self.references) {
                if other.extension() == Some(MANIFEST_EXTENSION.as_ref()) {
                    fs::remove_file(other)?;
                }
            }
        }
        touch(&reference)
    }

    /// Makes the objects so far durable.
    pub(crate) fn commit(&mut self) -> io::Result<()> {
        if self.staged.is_empty() {
            return Ok(());
        }
        flush_files(&Vec::from_iter(self.staged.values().cloned()))?;
        for (digest, path) in self.staged.drain() {
            fs::rename(path, self.store.object(&digest))?;
        }
        tole_os::flush_dir(&self.store.path("objects"))
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        for path in self.staged.values() {
            let _ = fs::remove_file(path);
        }
        // Closing is not enough: a child between fork and exec shares the lock.
        let _ = self.lock.unlock();
    }
}

pub(super) fn flush_files(paths: &[PathBuf]) -> io::Result<()> {
    let flush = |paths: &[PathBuf]| {
        // Windows flushes only a handle that can write.
        let open = |path| File::options().read(true).write(cfg!(windows)).open(path);
        paths.iter().try_for_each(|path| open(path)?.sync_data())
    };
    let mut shares = paths.chunks(paths.len().div_ceil(FLUSH_THREADS_MAX).max(1));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| thread::Builder::new().spawn_scoped(scope, move || flush(share));
        let others = shares.map(start).collect::<io::Result<Vec<_>>>()?;
        flush(own)?;
        let lost = |_| Err(io::Error::other("a thread that flushes files panicked"));
        others.into_iter().try_for_each(|other| other.join().unwrap_or_else(lost))
    })
}

pub(super) fn touch(path: &Path) -> io::Result<()> {
    tole_os::private_file().create(true).truncate(false).open(path)?.set_modified(SystemTime::now())
}

/// Writes a private file that is never flushed, so whoever reads it must allow for damage.
pub(super) fn write_unflushed(path: &Path, bytes: &[u8]) -> io::Result<()> {
    tole_os::private_file().create(true).truncate(true).open(path)?.write_all(bytes)
}

/// What a folder holds, or nothing if it cannot be read.
pub(crate) fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

pub(crate) fn link_target(path: &Path) -> io::Result<Vec<u8>> {
    Ok(fs::read_link(path)?.into_os_string().into_encoded_bytes())
}

pub(crate) fn copy_and_hash(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return hex::encode(hasher.finalize()).parse().map_err(io::Error::other),
            Ok(count) => {
                hasher.update(&buffer[..count]);
                to.write_all(&buffer[..count])?;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// A path as snapshots spell it: absolute, resolved and encoded.
pub(crate) fn resolve(path: &Path) -> String {
    name::encode(tole_shell::Boundary::new().locate(path, ".").path)
}

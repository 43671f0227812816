//! A third party's store, checked with the conformance suite.
//!
//! It keeps a folder per session and a file per commit, and reads a whole session into memory.
//! That is slow for long sessions, but it shows all that a backend owes the core.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde::de::DeserializeOwned;
use tole_core::{
    Commit, Digest, Direction, Durability, Entry, Head, Limit, Record, Removal, Seq, SessionId,
    SessionInfo, Status, Storage, StorageError, Store,
};
use tole_os::{Lock, create_private_dir, flush_dir};

type Result<T> = std::result::Result<T, StorageError>;

fn failed(cause: impl Into<io::Error>) -> StorageError {
    StorageError::Io { action: "use the folder store".into(), cause: cause.into() }
}

/// Creates a file whole or not at all, and durably.
fn put(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    create_private_dir(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_data()?;
    file.persist(folder.join(name))?;
    flush_dir(folder)
}

/// The JSON files of a folder, in the order of their names.
fn get_all<T: DeserializeOwned>(folder: &Path) -> Result<Vec<T>> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|file| file.path());
    let mut files: Vec<_> =
        files.filter(|path| path.extension() == Some("json".as_ref())).collect();
    files.sort();
    let get = |path| serde_json::from_slice(&fs::read(path).map_err(failed)?).map_err(failed);
    files.iter().map(get).collect()
}

#[derive(Clone)]
struct Folders(PathBuf);

impl Folders {
    fn path(&self, shelf: &str, id: SessionId) -> PathBuf {
        self.0.join(shelf).join(id.to_string())
    }

    fn lock(&self, id: SessionId) -> Result<Lock> {
        create_private_dir(&self.0.join("locks")).map_err(failed)?;
        Lock::try_acquire(&self.path("locks", id)).map_err(failed)?.ok_or(StorageError::InUse(id))
    }

    fn load(&self, id: SessionId, shelf: &str, lock: Option<Lock>) -> Result<Box<Open>> {
        let folder = self.path(shelf, id);
        if !folder.is_dir() {
            return Err(StorageError::NotFound(id.to_string()));
        }
        let mut head = Head::default();
        let mut entries = Vec::new();
        for commit in get_all::<Commit>(&folder)? {
            head.apply(&commit);
            entries.extend(commit.entries);
        }
        Ok(Box::new(Open {
            store: self.clone(),
            id,
            folder,
            head,
            entries,
            stopped: false,
            _lock: lock,
        }))
    }
}

impl Store for Folders {
    fn kind(&self) -> &str {
        "folders"
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        let lock = self.lock(id);
        if self.path("sessions", id).exists() {
            return Err(StorageError::Exists(id));
        }
        let lock = lock?;
        let _ = fs::remove_dir_all(self.path("drafts", id));
        create_private_dir(&self.path("drafts", id)).map_err(failed)?;
        Ok(self.load(id, "drafts", Some(lock))?)
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        self.read(id)?;
        Ok(self.load(id, "sessions", Some(self.lock(id)?))?)
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>> {
        Ok(self.load(id, "sessions", None)?)
    }

    fn list(&self) -> Result<Vec<SessionInfo>> {
        let folders = fs::read_dir(self.0.join("sessions")).into_iter().flatten().flatten();
        let describe = |id| {
            let mut info = match self.read(id) {
                Ok(record) => SessionInfo::new(id, self.kind(), record.head()),
                Err(error) => SessionInfo::damaged(id, self.kind(), &error),
            };
            if info.state == Status::Interrupted && Lock::is_held(&self.path("locks", id)) {
                info.state = Status::Running;
            }
            info
        };
        Ok(folders
            .filter_map(|folder| folder.file_name().to_str()?.parse().ok())
            .map(describe)
            .collect())
    }

    fn remove(&self, removal: &Removal) -> Result<()> {
        let id = removal.id;
        let removed = self.0.join("removed");
        let session = self.open(id)?;
        if removal.hash.is_some_and(|hash| hash != session.head().hash) {
            return Err(StorageError::Changed(id));
        }
        let name = format!("{:020}-{id}.json", self.removals()?.len());
        put(&removed, &name, &serde_json::to_vec(removal).map_err(failed)?).map_err(failed)?;
        fs::rename(self.path("sessions", id), self.path("drafts", id)).map_err(failed)?;
        fs::remove_dir_all(self.path("drafts", id)).map_err(failed)
    }

    fn removals(&self) -> Result<Vec<Removal>> {
        get_all(&self.0.join("removed"))
    }
}

struct Open {
    store: Folders,
    id: SessionId,
    folder: PathBuf,
    head: Head,
    entries: Vec<Entry>,
    stopped: bool,
    _lock: Option<Lock>,
}

impl Record for Open {
    fn head(&self) -> &Head {
        &self.head
    }

    fn entries(&self, from: Seq, direction: Direction, limit: Limit) -> Result<Vec<Entry>> {
        let all = self.entries.iter();
        Ok(match direction {
            Direction::Forward => limit.page(all.filter(|entry| entry.seq >= from).cloned()),
            Direction::Backward => limit.page(all.rev().filter(|entry| entry.seq <= from).cloned()),
        })
    }

    fn blob(&self, digest: &Digest) -> Result<Vec<u8>> {
        fs::read(self.folder.join(digest.to_string())).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => StorageError::MissingBlob(*digest),
            _ => failed(error),
        })
    }
}

impl Storage for Open {
    fn append(&mut self, commit: &Commit, durability: Durability) -> Result<()> {
        if self.stopped {
            return Err(StorageError::Stopped);
        }
        self.head.admit(commit)?;
        let mut head = self.head.clone();
        head.apply(commit);

        // One lock for the whole store makes checking a name and claiming it one step.
        let _names = Lock::acquire(&self.store.0.join("names.lock")).map_err(failed)?;
        let published = self.store.path("sessions", self.id);
        let visible = self.folder == published || durability == Durability::Flushed;
        if let Some(name) = head.name().filter(|_| visible)
            && self.store.named(&name)?.is_some_and(|owner| owner != self.id)
        {
            return Err(StorageError::NameTaken(name));
        }
        self.stopped = true;
        let bytes = serde_json::to_vec(commit).map_err(failed)?;
        put(&self.folder, &format!("{:020}.json", commit.seq), &bytes).map_err(failed)?;
        if visible && self.folder != published {
            let sessions = self.store.0.join("sessions");
            create_private_dir(&sessions).map_err(failed)?;
            fs::rename(&self.folder, &published)
                .and_then(|()| flush_dir(&sessions))
                .map_err(failed)?;
            self.folder = published;
        }
        self.head = head;
        self.stopped = false;
        self.entries.extend_from_slice(&commit.entries);
        Ok(())
    }

    fn put_blob(&mut self, bytes: &[u8]) -> Result<Digest> {
        let digest = Digest::of(bytes);
        put(&self.folder, &digest.to_string(), bytes).map_err(failed)?;
        Ok(digest)
    }
}

fn main() -> io::Result<()> {
    let scratch = tempfile::tempdir()?;
    tole_core::conformance::run(|place| Folders(scratch.path().join(place)));
    println!("The store passes the conformance suite.");
    Ok(())
}

//! Removing copies: those of one session, the old ones, and those that nobody needs.

use std::{
    collections::HashSet,
    fs, io,
    path::Path,
    time::{Duration, SystemTime},
};

use tole_core::{Digest, SessionId};

use super::{
    listing::{Manifest, unpack},
    store::{MANIFEST_EXTENSION, Snapshots, children, touch},
};

const HOUR: Duration = Duration::from_secs(3600);
const AGE_MAX: Duration = Duration::from_secs(30 * 24 * 3600);
const TOTAL_BYTES_MAX: u64 = 2 << 30;
/// Storing this much at once is a reason not to wait for the hourly sweep.
const SWEEP_AFTER_BYTES: u64 = 16 << 20;

impl Snapshots {
    /// Erases a session's copies, except those that another session needs too. After an error or
    /// a crash, call it again.
    pub fn erase(&self, session: SessionId) -> io::Result<()> {
        if !self.path("objects").try_exists()? {
            return Ok(());
        }
        let lock = self.lock_file()?;
        lock.lock()?;
        let erased = self.erase_locked(session);
        lock.unlock()?;
        erased
    }

    fn erase_locked(&self, session: SessionId) -> io::Result<()> {
        remove(&self.session_folder(session))?;
        let mut own = children(&self.path("running")).filter(|f| is_of(f, &session.to_string()));
        own.try_for_each(|folder| remove(&folder))?;
        self.sweep(Duration::ZERO)?;
        let folders = ["", "objects", "sessions", "running", "mirrors"].map(|part| self.path(part));
        folders.iter().filter(|folder| folder.exists()).try_for_each(|f| tole_os::flush_dir(f))
    }

    /// Sweeps if it is time to and nobody is writing. A failure only puts that off.
    pub(crate) fn expire(&self, new_bytes: u64) {
        let stamp = self.path("swept");
        let is_due = stamp.exists() && age(&stamp) > HOUR || new_bytes > SWEEP_AFTER_BYTES;
        if !is_due && stamp.exists() {
            return;
        }
        let Ok(lock) = self.lock_file() else { return };
        if lock.try_lock().is_ok() {
            let _ = touch(&stamp).and_then(|()| if is_due { self.sweep(AGE_MAX) } else { Ok(()) });
            let _ = lock.unlock();
        }
    }

    /// Mirrors can be made again, so those that are unused and older than `mirror_age` go too.
    fn sweep(&self, mirror_age: Duration) -> io::Result<()> {
        for folder in ["running", "workspaces"] {
            let mut old = children(&self.path(folder)).filter(|path| age(path) > AGE_MAX);
            old.try_for_each(|path| remove(&path))?;
        }
        let running = Vec::from_iter(children(&self.path("running")));
        if running.is_empty() {
            let mut old = children(&self.path("mirrors")).filter(|path| age(path) >= mirror_age);
            old.try_for_each(|path| remove(&path))?;
        }

        let mut references = Vec::new();
        for session in children(&self.path("sessions")) {
            let id = session.file_name().unwrap_or_default().to_string_lossy();
            let is_running = running.iter().any(|folder| is_of(folder, &id));
            for entry in fs::read_dir(&session)? {
                let path = entry?.path();
                let is_in_use = is_running && path.extension() == Some(MANIFEST_EXTENSION.as_ref());
                references.push((if is_in_use { Duration::ZERO } else { age(&path) }, path));
            }
            // It goes only if it is empty.
            let _ = fs::remove_dir(&session);
        }
        references.sort();
        let mut needed = HashSet::new();
        let mut total_bytes = 0;
        for (age, reference) in references {
            let objects = self.objects_named_by(&reference);
            let more = Vec::from_iter(objects.into_iter().filter(|new| !needed.contains(new)));
            let size = |digest| fs::metadata(self.object(digest)).map_or(0, |file| file.len());
            let bytes: u64 = more.iter().map(size).sum();
            let is_too_much = bytes > 0 && total_bytes + bytes > TOTAL_BYTES_MAX && age > HOUR;
            if age > AGE_MAX || is_too_much {
                remove(&reference)?;
            } else {
                total_bytes += bytes;
                needed.extend(more);
            }
        }
        for entry in fs::read_dir(self.path("objects"))? {
            let object = entry?.path();
            if object.extension().is_some()
                || !digest_of(&object).is_some_and(|d| needed.contains(&d))
            {
                remove(&object)?;
            }
        }
        Ok(())
    }

    fn objects_named_by(&self, reference: &Path) -> HashSet<Digest> {
        let Some(digest) = digest_of(reference) else { return HashSet::new() };
        let is_manifest = reference.extension() == Some(MANIFEST_EXTENSION.as_ref());
        let manifest = is_manifest.then(|| unpack::<Manifest>(&self.read(&digest)?)).flatten();
        manifest.unwrap_or_default().0.into_values().map(|(_, copy)| copy).chain([digest]).collect()
    }
}

fn digest_of(path: &Path) -> Option<Digest> {
    path.file_stem()?.to_str()?.parse().ok()
}

fn is_of(running_folder: &Path, session: &str) -> bool {
    running_folder.file_stem() == Some(session.as_ref())
}

fn age(path: &Path) -> Duration {
    let modified = fs::metadata(path).and_then(|metadata| metadata.modified());
    modified.ok().and_then(|then| SystemTime::now().duration_since(then).ok()).unwrap_or_default()
}

fn remove(path: &Path) -> io::Result<()> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

//! Copying a home while it is in use.

use std::{
    env,
    fs::{self, File},
    io,
    path::{self, Path},
};

use tole_audit::Partial;
use tole_core::{SessionInfo, verify};
use tole_os::Lock;

use crate::{
    assistant::Assistant,
    error::Error,
    sessions::{Sessions, StoreKind},
};

/// A log comes before the blobs that it names, so that none of those is missed.
const OF_DATA: [&str; 3] = ["sessions/blobs", "sessions/removals", "memory.md"];
const OF_CONFIG: [&str; 4] = ["config.toml", "AGENTS.md", "skills", "flows"];
const DRAFT_PREFIX: &str = ".tole-backup-";
/// A session that moves between the stores while they are copied can be in neither copy.
const TRIES_MAX: u32 = 3;

impl Assistant {
    /// Makes `folder`, which must be new or empty, a home with this one's local sessions, removals,
    /// schedules, memory and settings. It appears whole or not at all, and each session in it has
    /// been verified. Returns how many there are; what is missing is what was damaged already.
    pub fn back_up(&self, folder: &Path) -> Result<Partial<usize>, Error> {
        let failed = || Error::io(format!("back up to {}", folder.display()));
        let folder =
            fs::canonicalize(folder).or_else(|_| path::absolute(folder)).map_err(failed())?;
        let folders = self.settings().folders();
        if !folders.data.exists() {
            let cause = format!("there is no home at {}", folders.data.display());
            return Err(failed()(io::Error::other(cause)));
        }
        // The folder is replaced, which would strand whoever stands in it.
        if env::current_dir().is_ok_and(|current| current == folder) {
            return Err(failed()(io::Error::other("it is the current folder; name one inside it")));
        }
        if fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_some()) || folder.is_file() {
            return Err(failed()(io::Error::other("it is not empty")));
        }
        if folder.starts_with(&folders.data) || folder.starts_with(&folders.config) {
            return Err(failed()(io::Error::other("it is inside the home")));
        }
        let parent = folder.parent().unwrap_or(&folder);
        fs::create_dir_all(parent).map_err(failed())?;
        remove_abandoned_drafts(parent);
        for _ in 0..TRIES_MAX {
            let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(parent);
            let draft = draft.map_err(failed())?;
            let _in_use = Lock::acquire(&draft.path().join("lock")).map_err(failed())?;
            let home = draft.path().join("home");
            let mut expected = self.sessions().list().found;
            expected.retain(|info| info.store != StoreKind::Postgres.as_str());
            self.copy_files(&home).map_err(failed())?;
            self.sessions().copy_database(&home)?;
            if let Some(checked) = self.check_copy(&home, &expected)? {
                fs::rename(&home, &folder)
                    .and_then(|()| tole_os::flush_dir(parent))
                    .map_err(failed())?;
                return Ok(checked);
            }
        }
        Err(failed()(io::Error::other("sessions kept moving between the stores")))
    }

    fn copy_files(&self, home: &Path) -> io::Result<()> {
        let folders = self.settings().folders();
        let logs = home.join("sessions");
        tole_os::create_private_dir(&logs)?;
        for log in fs::read_dir(folders.data.join("sessions")).into_iter().flatten() {
            let log = log?;
            if log.path().extension().is_some_and(|ending| ending == "jsonl") {
                copy(&log.path(), &logs.join(log.file_name()))?;
            }
        }
        OF_DATA.iter().try_for_each(|name| copy(&folders.data.join(name), &home.join(name)))?;
        OF_CONFIG.iter().try_for_each(|name| copy(&folders.config.join(name), &home.join(name)))?;
        tole_os::flush_dir(&logs)?;
        tole_os::flush_dir(home)
    }

    /// `None` if the copy lacks a session that is still here.
    fn check_copy(
        &self,
        home: &Path,
        expected: &[SessionInfo],
    ) -> Result<Option<Partial<usize>>, Error> {
        let copy = Sessions::builder(home).build()?;
        let Partial { found: sessions, mut missing } = copy.list();
        for info in expected {
            let Ok(store) = copy.find_id(info.id) else {
                if info.damage.is_none() && self.sessions().find_id(info.id).is_ok() {
                    return Ok(None);
                }
                continue;
            };
            let fault =
                verify(store, info.id, Some(info.hash).filter(|_| info.damage.is_none()))?.fault;
            missing.extend(fault.map(|fault| {
                format!("session {} is damaged at {}: {}", info.id, fault.place, fault.cause)
            }));
        }
        copy.close()?;
        Ok(Some(Partial { found: sessions.len(), missing }))
    }
}

/// A backup that was killed leaves a hidden copy of the sessions.
fn remove_abandoned_drafts(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let draft = entry.path();
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX)
            && draft.join("home").exists()
            && !Lock::is_held(&draft.join("lock"))
        {
            let _ = fs::remove_dir_all(draft);
        }
    }
}

/// Copies a file or a folder, durably. One that is not there, or has just been removed, is no error.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let attempt = || {
        if !fs::metadata(from)?.is_dir() {
            fs::copy(from, to)?;
            return File::open(to)?.sync_all();
        }
        tole_os::create_private_dir(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name))?;
        }
        tole_os::flush_dir(to)
    };
    attempt()
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

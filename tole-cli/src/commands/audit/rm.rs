use std::{fs, io};

use tole_core::{Risk, SessionId, SessionInfo, StorageError};
use tole_terminal::{confirm, safe_line};

use crate::{
    failure::{Exit, Failure, Result},
    host::Host,
    output,
};

/// Erase a session for good
///
/// None of its text stays in the stores, the index or the input history. What remains is a record
/// of its id, the time and its head hash, in the view `removals`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  tole rm work")]
pub(crate) struct Args {
    /// A name, an id or a part of one
    session: String,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Args {
    pub(crate) fn run(self, host: &Host) -> Result {
        let ((store, id), stores) = (host.stores.find(&self.session)?, host.stores.reachable());
        let info = match store.read(id) {
            Ok(record) => SessionInfo::new(id, store.kind(), record.head()),
            Err(error @ StorageError::Damaged { .. }) => {
                SessionInfo::damaged(id, store.kind(), &error)
            }
            Err(error) => return Err(error.into()),
        };
        let what = describe(&info);
        if !self.yes {
            match confirm(&format!("Erase {what}? This cannot be undone."), Risk::Destructive) {
                Some(true) => {}
                Some(false) => return Err(Failure::new("nothing was removed")),
                None => {
                    let failure = Failure::usage("there is no terminal on which to ask first");
                    return Err(failure.hint("add --yes to remove the session unasked"));
                }
            }
        }

        let relatives = tole_audit::relatives(&stores, store, id);
        let remove = || tole_audit::remove(&stores, id, info.damage.is_none().then_some(info.hash));
        #[cfg(feature = "sqlite")]
        let removed = super::index::of(host).erase(remove);
        #[cfg(not(feature = "sqlite"))]
        let removed = delete_index(host).map_err(Into::into).and_then(|()| remove());
        // A store can fail while it erases the last traces, and there is no second try then.
        if removed.is_ok() || matches!(store.read(id), Err(StorageError::NotFound(_))) {
            delete_history(host, id)?;
        }
        removed?;

        output::line(format!("Removed {what}"))?;
        for relative in &relatives {
            output::line(format!("Some of its text is still in {}", describe(relative)))?;
        }
        #[cfg(feature = "sqlite")]
        for backup in tole_store_sqlite::SqliteStore::new(host.home().join("tole.db")).backups() {
            let backup = backup.to_string_lossy();
            output::line(format!("Some of its text may be in the backup {}", safe_line(&backup)))?;
        }
        Ok(Exit::Done)
    }
}

fn describe(info: &SessionInfo) -> String {
    match info.name.as_ref().or(info.title.as_ref()) {
        Some(label) => format!("session {} ({})", info.id, safe_line(label)),
        None => format!("session {}", info.id),
    }
}

fn delete_history(host: &Host, id: SessionId) -> Result<()> {
    let path = host.home().join("history").join(id.to_string());
    unless_absent(fs::remove_file(&path)).map_err(|error| {
        Failure::new(format!("the session is gone, but {} is not: {error}", path.display()))
            .hint("delete that file, which holds the lines typed in its chats")
    })
}

/// A build with SQLite may have left one.
#[cfg(not(feature = "sqlite"))]
fn delete_index(host: &Host) -> io::Result<()> {
    unless_absent(fs::remove_dir_all(host.home().join("index")))
}

fn unless_absent(deleted: io::Result<()>) -> io::Result<()> {
    deleted.or_else(|e| if e.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(e) })
}

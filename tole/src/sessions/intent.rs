//! Moves and erasures that have begun, so that the next process can finish an interrupted one.
//!
//! An intent is an empty file in the home whose name says it all. A name appears at once or not at
//! all, and a full disk still takes one.

use std::{fs, io, path::Path};

use tole_core::{Digest, SessionId, StorageError};

use super::home::io_error;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Intent {
    pub(super) session: SessionId,
    /// The kind of the store that the session is to leave.
    pub(super) store: String,
    pub(super) action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Move {
        to: String,
    },
    /// With the [`name_key`] of the session, which still finds it when its name is gone.
    Erase {
        name_key: String,
    },
}

pub(super) fn name_key(name: Option<&str>) -> String {
    format!("{:.16}", Digest::of(name.unwrap_or_default()))
}

impl Intent {
    pub(super) fn all(home: &Path) -> Vec<Self> {
        let files = fs::read_dir(home).into_iter().flatten().flatten();
        files.filter_map(|file| Self::parse(file.file_name().to_str()?)).collect()
    }

    pub(super) fn record(&self, home: &Path) -> Result<(), StorageError> {
        self.change(home, |path| {
            tole_os::private_file().create(true).truncate(false).open(path).map(drop)
        })
    }

    /// Durably: an erasure that came back would take a session that was restored since.
    pub(super) fn withdraw(&self, home: &Path) -> Result<(), StorageError> {
        self.change(home, tole_os::remove_file)
    }

    fn change(&self, home: &Path, how: fn(&Path) -> io::Result<()>) -> Result<(), StorageError> {
        let path = home.join(self.file_name());
        let changed = how(&path).and_then(|()| tole_os::flush_dir(home));
        changed.map_err(|cause| io_error("write", &path, cause))
    }

    fn file_name(&self) -> String {
        let Self { session, store, action } = self;
        match action {
            Action::Move { to } => format!("moving+{session}+{store}+{to}"),
            Action::Erase { name_key } => format!("erasing+{session}+{store}+{name_key}"),
        }
    }

    fn parse(name: &str) -> Option<Self> {
        let [verb, session, store, detail] = *name.split('+').collect::<Vec<_>>() else {
            return None;
        };
        let action = match verb {
            "moving" => Action::Move { to: detail.into() },
            "erasing" => Action::Erase { name_key: detail.into() },
            _ => return None,
        };
        Some(Self { session: session.parse().ok()?, store: store.into(), action })
    }
}

use std::path::PathBuf;

use tole_core::{SessionId, Store};

use crate::{error::Error, sessions::Sessions};

/// Which session a [`Chat`](crate::Chat) is in. A name converts to [`Named`](Self::Named).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// A new one, with this name or none.
    New(Option<String>),
    /// The one with this name or id. A name that none has starts a session.
    Named(String),
    /// The one with this name, id or part of an id.
    Existing(String),
    /// The one of this folder that was used last.
    Last(PathBuf),
    /// The one of this folder that a person last chatted in.
    LastChat(PathBuf),
}

impl Pick {
    /// The session, or `None` if one is to be started.
    pub(super) fn find<'a>(
        &self,
        sessions: &'a Sessions,
    ) -> Result<Option<(&'a dyn Store, SessionId)>, Error> {
        match self {
            Self::New(_) => Ok(None),
            // An id that is not there is a mistake, not a new name.
            Self::Named(name) if name.parse::<SessionId>().is_err() => sessions.try_find(name),
            Self::Named(wanted) | Self::Existing(wanted) => sessions.find(wanted).map(Some),
            Self::Last(folder) => sessions.last(folder).map(Some),
            Self::LastChat(folder) => sessions.last_chat(folder).map(Some),
        }
    }

    /// The name for a session that is started.
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::New(name) => name.as_deref(),
            Self::Named(name) => Some(name),
            _ => None,
        }
    }
}

impl From<&str> for Pick {
    fn from(name: &str) -> Self {
        Self::Named(name.to_owned())
    }
}

//! The stores that this build has, and finding a session in them.

use std::{env, fmt, str::FromStr, sync::Arc};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tole_core::{Error, SessionId, SessionInfo, StorageError, Store, find_session};

use crate::{
    failure::{Failure, Result},
    output,
    settings::{Folders, Settings},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub(crate) enum StoreKind {
    Jsonl,
    Sqlite,
    Postgres,
}

impl FromStr for StoreKind {
    type Err = &'static str;

    fn from_str(word: &str) -> std::result::Result<Self, Self::Err> {
        ValueEnum::from_str(word, true).map_err(|_| "the stores are jsonl, sqlite and postgres")
    }
}

impl TryFrom<String> for StoreKind {
    type Error = &'static str;

    fn try_from(word: String) -> std::result::Result<Self, Self::Error> {
        word.parse()
    }
}

impl fmt::Display for StoreKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

pub(crate) struct Stores {
    /// None of them does any I/O until it is used.
    built: Vec<Arc<dyn Store>>,
    chosen: Option<StoreKind>,
}

impl Stores {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        Ok(Self::local(&settings.folders, settings.values.store))
    }

    /// The stores that live in a folder.
    pub(crate) fn local(folders: &Folders, chosen: Option<StoreKind>) -> Self {
        let home = &folders.data;
        let built: Vec<Arc<dyn Store>> = vec![
            #[cfg(feature = "jsonl")]
            Arc::new(tole_store_jsonl::JsonlStore::new(home)),
            #[cfg(feature = "sqlite")]
            Arc::new(tole_store_sqlite::SqliteStore::new(home.join("tole.db"))),
        ];
        Self { built, chosen }
    }

    pub(crate) fn all(&self) -> Vec<&dyn Store> {
        self.built.iter().map(|store| &**store).collect()
    }

    pub(crate) fn shared(&self) -> Vec<Arc<dyn Store>> {
        self.built.clone()
    }

    pub(crate) fn get(&self, kind: StoreKind) -> Result<&dyn Store> {
        let found = self.all().into_iter().find(|store| store.kind() == kind.to_string());
        found.ok_or_else(|| {
            if kind == StoreKind::Postgres && cfg!(feature = "postgres") {
                return Failure::usage("the postgres store needs a server")
                    .hint("set TOLE_DATABASE_URL, as in postgres://USER@HOST/DATABASE");
            }
            not_built(&kind.to_string(), &format!("the {kind} store"))
        })
    }

    /// Where new sessions go.
    pub(crate) fn for_new(&self) -> Result<&dyn Store> {
        match (self.chosen, self.built.first()) {
            (None, Some(first)) => Ok(&**first),
            (chosen, _) => self.get(chosen.unwrap_or(StoreKind::Jsonl)),
        }
    }

    /// The session with this name, id or part of an id.
    pub(crate) fn find(&self, wanted: &str) -> Result<(&dyn Store, SessionId)> {
        self.try_find(wanted)?.ok_or_else(|| {
            let names: Vec<_> =
                self.list().unwrap_or_default().into_iter().flat_map(|s| s.name).collect();
            let nearest = output::suggestion(wanted, names.iter().map(String::as_str));
            Failure::from(StorageError::NotFound(wanted.to_owned())).hints(nearest)
        })
    }

    pub(crate) fn try_find(&self, wanted: &str) -> Result<Option<(&dyn Store, SessionId)>> {
        match find_session(&self.all(), wanted) {
            Err(Error::Storage(StorageError::NotFound(_))) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Every session, newest first. A store that cannot be read hides no other, and is reported.
    pub(crate) fn list(&self) -> Result<Vec<SessionInfo>> {
        let (mut sessions, mut errors) = (Vec::new(), Vec::new());
        for store in &self.built {
            store.list().map_or_else(|error| errors.push(error), |listed| sessions.extend(listed));
        }
        for error in errors {
            if sessions.is_empty() {
                return Err(error.into());
            }
            output::warn(error.to_string());
        }
        sessions.sort_unstable_by(|a, b| (&b.updated_at, b.id).cmp(&(&a.updated_at, a.id)));
        Ok(sessions)
    }

    /// The sessions of the current folder, newest first.
    pub(crate) fn here(&self) -> Result<Vec<SessionInfo>> {
        let folder = env::current_dir()?;
        let mut sessions = self.list()?;
        sessions.retain(|session| session.workspace.as_ref().is_some_and(|w| folder == **w));
        Ok(sessions)
    }

    /// The newest session of the current folder.
    pub(crate) fn last(&self) -> Result<(&dyn Store, SessionId)> {
        let newest = self.here()?.into_iter().next().ok_or_else(|| {
            Failure::new("this folder has no session yet")
                .hint("leave out --last to start one; `tole sessions` lists those of all folders")
        })?;
        self.locate(&newest)
    }

    pub(crate) fn locate(&self, session: &SessionInfo) -> Result<(&dyn Store, SessionId)> {
        Ok((self.get(session.store.parse().map_err(Failure::new)?)?, session.id))
    }
}

/// `what` needs a Cargo feature that this build lacks.
pub(crate) fn not_built(feature: &str, what: &str) -> Failure {
    Failure::usage(format!("{what} needs the feature `{feature}`, which this build of tole lacks"))
        .hint(format!("build it with `cargo install --path tole-cli --features {feature}`"))
}

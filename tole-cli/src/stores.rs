//! The stores that this build has, and finding a session in them.

use std::{env, fmt, str::FromStr, sync::Arc};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tole_core::{
    Error, SessionId, SessionInfo, StorageError, Store, find_session, find_session_unless_new,
};
#[cfg(feature = "postgres")]
use tole_store_postgres::PostgresStore;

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

#[derive(Clone)]
pub(crate) struct Stores {
    /// None of them does any I/O until it is used.
    built: Vec<Arc<dyn Store>>,
    chosen: Option<StoreKind>,
    /// Also the last of `built`.
    #[cfg(feature = "postgres")]
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    server: Option<PostgresStore>,
}

impl Stores {
    pub(crate) fn new(settings: &Settings) -> Result<Self> {
        let stores = Self::local(&settings.folders, settings.values.store);
        #[cfg(feature = "postgres")]
        if let Some(url) = &settings.values.database_url {
            let server = PostgresStore::new(url).map_err(|error| {
                Failure::usage(error)
                    .hint("mend TOLE_DATABASE_URL, or `database_url` in config.toml")
            })?;
            let built = [stores.built, vec![Arc::new(server.clone())]].concat();
            return Ok(Self { built, server: Some(server), ..stores });
        }
        Ok(stores)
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
        Self {
            built,
            chosen,
            #[cfg(feature = "postgres")]
            server: None,
        }
    }

    pub(crate) fn all(&self) -> Vec<&dyn Store> {
        self.built.iter().map(|store| &**store).collect()
    }

    /// All of them but a server that does not answer, which is reported.
    pub(crate) fn reachable(&self) -> Vec<&dyn Store> {
        let mut stores = self.all();
        stores.retain(|store| !is_remote(*store) || store.named("").map_err(leave_out).is_ok());
        stores
    }

    /// The server, if the settings choose it. Queries and searches then run there.
    #[cfg(all(feature = "postgres", feature = "sqlite"))]
    pub(crate) fn chosen_server(&self) -> Result<Option<&PostgresStore>> {
        if self.chosen != Some(StoreKind::Postgres) {
            return Ok(None);
        }
        self.get(StoreKind::Postgres).map(|_| self.server.as_ref())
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
        let Lookup { found, outage } = self.look_up(wanted, find_session)?;
        found.ok_or_else(|| {
            if let Some(outage) = outage {
                return outage.into();
            }
            let names: Vec<_> =
                self.list().unwrap_or_default().into_iter().flat_map(|s| s.name).collect();
            let nearest = output::suggestion(wanted, names.iter().map(String::as_str));
            Failure::from(StorageError::NotFound(wanted.to_owned())).hints(nearest)
        })
    }

    /// For a caller that starts a session if there is none.
    pub(crate) fn try_find(&self, wanted: &str) -> Result<Option<(&dyn Store, SessionId)>> {
        let Lookup { found, outage } = self.look_up(wanted, find_session_unless_new)?;
        match outage {
            Some(outage) if found.is_none() && is_remote(self.for_new()?) => Err(outage)?,
            Some(outage) => leave_out(outage),
            None => {}
        }
        Ok(found)
    }

    /// A store keeps only its own names unique, but a person finds a session in all of them.
    pub(crate) fn require_free(&self, name: Option<&str>, holder: Option<SessionId>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        for store in self.reachable() {
            if store.named(name)?.is_some_and(|id| Some(id) != holder) {
                return Err(StorageError::NameTaken(name.to_owned()).into());
            }
        }
        Ok(())
    }

    /// Unless the server is the chosen store, it is asked only for what this machine lacks. So one
    /// that is slow or down costs a local session nothing.
    fn look_up(&self, wanted: &str, find: Finder) -> Result<Lookup<'_>> {
        let among = |stores: &[_]| match find(stores, wanted) {
            Err(Error::Storage(StorageError::NotFound(_))) => Ok(None),
            found => found.map(Some),
        };
        let (remote, local): (Vec<_>, Vec<_>) = self.all().into_iter().partition(|s| is_remote(*s));
        let found = among(&local)?;
        let settled = found.is_some() && self.chosen != Some(StoreKind::Postgres);
        Ok(match remote.first().filter(|_| !settled).map(|server| server.named("")) {
            Some(Ok(_)) => Lookup { found: among(&self.all())?, outage: None },
            asked => Lookup { found, outage: asked.and_then(|answer| answer.err()) },
        })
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

type Finder =
    for<'a> fn(&[&'a dyn Store], &str) -> std::result::Result<(&'a dyn Store, SessionId), Error>;

struct Lookup<'a> {
    found: Option<(&'a dyn Store, SessionId)>,
    /// Why the server could not be asked.
    outage: Option<StorageError>,
}

fn is_remote(store: &dyn Store) -> bool {
    store.kind() == StoreKind::Postgres.to_string()
}

fn leave_out(outage: StorageError) {
    output::warn(format!("the server's sessions are left out: {outage}"));
}

/// `what` needs a Cargo feature that this build lacks.
pub(crate) fn not_built(feature: &str, what: &str) -> Failure {
    Failure::usage(format!("{what} needs the feature `{feature}`, which this build of tole lacks"))
        .hint(format!("build it with `cargo install --path tole-cli --features {feature}`"))
}

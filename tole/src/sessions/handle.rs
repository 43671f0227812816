//! Making a [`Sessions`], and finding sessions in it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tole_audit::Partial;
use tole_core::{
    Session, SessionBuilder, SessionId, SessionInfo, StorageError, Store, find_session,
    find_session_unless_new,
};

use super::{
    error::SessionsError,
    home::{EventSink, Home, SessionsEvent, is_remote},
    kind::StoreKind,
    recent,
    view::View,
};
use crate::{error::Error, nearest::nearest};

/// The sessions of one home folder, in all of its stores.
///
/// Ask it for a session by name, id or part of an id, and it gives the store that holds it. That
/// store, like the one for new sessions, keeps the rules of the home: a name is claimed once across
/// all stores, a session has one writer wherever it is, and a move or an erasure that a crash
/// interrupted is finished first. Any number of processes may share a home.
///
/// It does no I/O until it is used, and clones share their connections.
///
/// ```
/// use tole_core::{Reply, ScriptedProvider, Session};
///
/// let home = tempfile::tempdir()?;
/// let sessions = tole::Sessions::builder(home.path()).build()?;
/// let builder = Session::builder().provider(ScriptedProvider::new([Reply::text("Hello.")]));
/// sessions.open_or_draft(builder, "notes")?.send("Hi")?;
///
/// let (_, id) = sessions.find("notes")?;
/// sessions.rename(id, "greetings")?;
/// assert_eq!(sessions.list().whole()?[0].name.as_deref(), Some("greetings"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Sessions {
    pub(super) home: Arc<Home>,
    /// One for each of the home's stores.
    views: Vec<Arc<dyn Store>>,
    pub(super) chosen: Option<StoreKind>,
    /// Whether a server's URL was given, even to a build that cannot use it.
    has_url: bool,
    /// Also the last of the home's stores.
    #[cfg(all(feature = "postgres", feature = "sqlite"))]
    pub(super) server: Option<tole_store_postgres::PostgresStore>,
}

/// Describes a [`Sessions`].
#[must_use]
pub struct SessionsBuilder {
    folder: PathBuf,
    chosen: Option<StoreKind>,
    database_url: Option<String>,
    own_stores: Vec<Arc<dyn Store>>,
    on_event: EventSink,
}

impl SessionsBuilder {
    /// Where new sessions go; by default, to the first store. Existing ones are found in any.
    pub fn store(self, kind: impl Into<Option<StoreKind>>) -> Self {
        Self { chosen: kind.into(), ..self }
    }

    /// Adds the PostgreSQL server at this URL.
    pub fn database_url(self, url: impl Into<Option<String>>) -> Self {
        Self { database_url: url.into(), ..self }
    }

    /// Adds a store of the caller's own, in place of the JSONL and SQLite stores of the home. No two
    /// may have the same [`Store::kind`].
    pub fn with_store(mut self, store: Arc<dyn Store>) -> Self {
        self.own_stores.push(store);
        self
    }

    /// Is told of long work and of warnings, on any thread.
    pub fn on_event(self, on_event: impl Fn(SessionsEvent) + Send + Sync + 'static) -> Self {
        Self { on_event: Arc::new(on_event), ..self }
    }

    /// Fails only if the server's URL is invalid.
    pub fn build(self) -> Result<Sessions, Error> {
        let uses_own = !self.own_stores.is_empty();
        #[cfg_attr(
            not(any(feature = "jsonl", feature = "sqlite", feature = "postgres")),
            expect(unused_mut)
        )]
        let mut stores = self.own_stores;
        #[cfg(feature = "jsonl")]
        let logs = (!uses_own).then(|| tole_store_jsonl::JsonlStore::new(&self.folder));
        #[cfg(feature = "jsonl")]
        stores.extend(logs.clone().map(|store| Arc::new(store) as Arc<dyn Store>));
        #[cfg(feature = "sqlite")]
        let database =
            (!uses_own).then(|| tole_store_sqlite::SqliteStore::new(self.folder.join("tole.db")));
        #[cfg(feature = "sqlite")]
        stores.extend(database.clone().map(|store| Arc::new(store) as Arc<dyn Store>));
        #[cfg(not(any(feature = "jsonl", feature = "sqlite")))]
        let _ = uses_own;
        #[cfg(feature = "postgres")]
        let server = (self.database_url.as_deref().map(tole_store_postgres::PostgresStore::new))
            .transpose()
            .map_err(|error| SessionsError::InvalidUrl(error.to_string()))?;
        #[cfg(feature = "postgres")]
        stores.extend(server.clone().map(|store| Arc::new(store) as Arc<dyn Store>));

        let home = Arc::new(Home {
            folder: self.folder,
            stores,
            #[cfg(feature = "jsonl")]
            logs,
            #[cfg(feature = "sqlite")]
            database,
            on_event: self.on_event,
            recovered: false.into(),
            last_outage: None.into(),
        });
        let view = |store: &Arc<dyn Store>| -> Arc<dyn Store> {
            Arc::new(View { home: home.clone(), store: store.clone() })
        };
        Ok(Sessions {
            views: home.stores.iter().map(view).collect(),
            home,
            chosen: self.chosen,
            has_url: self.database_url.is_some(),
            #[cfg(all(feature = "postgres", feature = "sqlite"))]
            server,
        })
    }
}

type Found<'a> = (&'a dyn Store, SessionId);
type Finder = for<'a> fn(&[&'a dyn Store], &str) -> Result<Found<'a>, tole_core::Error>;

struct Lookup<'a> {
    found: Option<Found<'a>>,
    /// Why the server could not be asked.
    outage: Option<StorageError>,
}

impl Sessions {
    /// Starts to describe the sessions under the folder `home`.
    pub fn builder(home: impl Into<PathBuf>) -> SessionsBuilder {
        SessionsBuilder {
            folder: home.into(),
            chosen: None,
            database_url: None,
            own_stores: Vec::new(),
            on_event: Arc::new(|_| {}),
        }
    }

    /// The folder.
    pub fn home(&self) -> &Path {
        &self.home.folder
    }

    /// Every store.
    pub fn all(&self) -> Vec<&dyn Store> {
        self.home.recover();
        self.views.iter().map(|store| &**store).collect()
    }

    /// Every store but a server that does not answer, which is reported.
    pub fn reachable(&self) -> Vec<&dyn Store> {
        let reachable = self.home.reachable();
        let mut stores = self.all();
        stores.retain(|view| reachable.iter().any(|store| store.kind() == view.kind()));
        stores
    }

    /// Where new sessions go.
    pub fn for_new(&self) -> Result<&dyn Store, Error> {
        Ok(&**self.view_for_new()?)
    }

    /// [`for_new`](Self::for_new), to keep.
    pub fn shared_for_new(&self) -> Result<Arc<dyn Store>, Error> {
        self.view_for_new().cloned()
    }

    fn view_for_new(&self) -> Result<&Arc<dyn Store>, Error> {
        self.home.recover();
        match (self.chosen, self.views.first()) {
            (None, Some(first)) => Ok(first),
            (chosen, _) => Ok(self.view(chosen.unwrap_or(StoreKind::Jsonl))?),
        }
    }

    pub(super) fn view(&self, kind: StoreKind) -> Result<&Arc<dyn Store>, SessionsError> {
        self.views.iter().find(|store| store.kind() == kind.as_str()).ok_or(match kind {
            StoreKind::Postgres if cfg!(feature = "postgres") => SessionsError::NoServer,
            kind => SessionsError::NotBuilt(kind),
        })
    }

    pub(super) fn view_of(&self, kind: &str, id: SessionId) -> Result<Found<'_>, Error> {
        let view = self.views.iter().find(|view| view.kind() == kind);
        Ok((&**view.ok_or_else(|| StorageError::NotFound(id.to_string()))?, id))
    }

    /// The session with this name, id, or unique part of an id of at least four characters.
    pub fn find(&self, wanted: &str) -> Result<(&dyn Store, SessionId), Error> {
        match self.look_up(wanted, find_session)? {
            Lookup { found: Some(found), .. } => Ok(found),
            Lookup { outage: Some(outage), .. } => Err(outage.into()),
            Lookup { .. } => {
                let listed = tole_audit::list(&self.home.all()).sessions;
                let nearest =
                    nearest(wanted, listed.iter().filter_map(|info| info.name.as_deref()));
                Err(SessionsError::NotFound { wanted: wanted.into(), nearest }.into())
            }
        }
    }

    /// As [`find`](Self::find), for a caller that starts a session of this name if there is none. A
    /// part of an id must have six characters.
    pub fn try_find(&self, wanted: &str) -> Result<Option<(&dyn Store, SessionId)>, Error> {
        let Lookup { found, outage } = self.look_up(wanted, find_session_unless_new)?;
        match outage {
            Some(outage) if found.is_none() && is_remote(self.for_new()?) => Err(outage)?,
            Some(outage) => self.home.outage(&outage),
            None => {}
        }
        Ok(found)
    }

    /// Opens the session with this name or id, or else drafts one that takes the name with its first
    /// message. An id that is not there is a mistake, and no name.
    pub fn open_or_draft(&self, builder: SessionBuilder, wanted: &str) -> Result<Session, Error> {
        let is_id = wanted.parse::<SessionId>().is_ok();
        let found = if is_id { Some(self.find(wanted)?) } else { self.try_find(wanted)? };
        Ok(match found {
            Some((store, id)) => builder.open(store, id)?,
            None => builder.name(wanted).draft(self.for_new()?)?,
        })
    }

    /// Unless the server is the chosen store, it is asked only for what this machine lacks. So one
    /// that is slow or down costs a local session nothing.
    /// The store that holds this session. Unlike [`find`](Self::find), it never lists the stores.
    pub(crate) fn find_id(&self, id: SessionId) -> Result<&dyn Store, Error> {
        let wanted = id.to_string();
        match self.look_up(&wanted, find_session)? {
            Lookup { found: Some((store, _)), .. } => Ok(store),
            Lookup { outage: Some(outage), .. } => Err(outage.into()),
            Lookup { .. } => Err(SessionsError::NotFound { wanted, nearest: None }.into()),
        }
    }

    /// Copies the SQLite store, as it is at one instant, into the folder `home`.
    #[cfg_attr(not(feature = "sqlite"), expect(unused_variables))]
    pub(crate) fn copy_database(&self, home: &Path) -> Result<(), Error> {
        #[cfg(feature = "sqlite")]
        self.home
            .database
            .iter()
            .try_for_each(|database| database.copy_to(&home.join("tole.db")))?;
        Ok(())
    }

    pub(crate) fn choose(&mut self, kind: &str) {
        self.chosen = kind.parse().ok().or(self.chosen);
    }

    fn look_up(&self, wanted: &str, find: Finder) -> Result<Lookup<'_>, Error> {
        self.home.recover();
        let among = |stores: &[&dyn Store]| -> Result<_, Error> {
            // A session that moves while the stores are asked in turn is missed the first time.
            for _ in 0..stores.len().min(2) {
                match find(stores, wanted) {
                    Err(tole_core::Error::Storage(StorageError::NotFound(_))) => {}
                    Err(error) => return Err(error.into()),
                    Ok((store, id)) => {
                        return self.view_of(self.home.holder(store, id).kind(), id).map(Some);
                    }
                }
            }
            Ok(None)
        };
        let found = among(&self.home.local())?;
        let is_settled = found.is_some() && self.chosen != Some(StoreKind::Postgres);
        let server = self.home.store(StoreKind::Postgres.as_str()).filter(|_| !is_settled);
        Ok(match server.map(|server| server.named("")) {
            Some(Ok(_)) => Lookup { found: among(&self.home.all())?, outage: None },
            asked => Lookup { found, outage: asked.and_then(Result::err) },
        })
    }

    /// Every session, newest first. A store that cannot be read hides no other.
    pub fn list(&self) -> Partial<Vec<SessionInfo>> {
        self.home.recover();
        let listing = tole_audit::list(&self.home.all());
        for copy in listing.stale.iter().filter(|copy| !copy.diverged) {
            self.home.warn(copy.to_string());
        }
        let missing = [listing.missing(), self.unavailable()].concat();
        Partial { found: listing.sessions, missing }
    }

    /// The stores that were asked for, and that this build or these settings cannot reach.
    pub(super) fn unavailable_stores(&self) -> Vec<(StoreKind, SessionsError)> {
        let server = self.has_url.then_some(StoreKind::Postgres);
        let mut wanted: Vec<_> = self.chosen.into_iter().chain(server).collect();
        wanted.dedup();
        wanted.into_iter().filter_map(|kind| Some((kind, self.view(kind).err()?))).collect()
    }

    pub(super) fn unavailable(&self) -> Vec<String> {
        let stores = self.unavailable_stores().into_iter();
        stores.map(|(_, why)| format!("a store is left out: {why}")).collect()
    }

    /// The sessions whose workspace is `folder`: the one that was used last, and then newest first.
    pub fn in_folder(&self, folder: &Path) -> Partial<Vec<SessionInfo>> {
        let mut listed = self.list();
        listed
            .found
            .retain(|info| info.workspace.as_ref().is_some_and(|own| folder == Path::new(own)));
        recent::put_last_first(&self.home.folder, &mut listed.found);
        listed
    }

    /// The session of `folder` that was used last.
    pub fn last(&self, folder: &Path) -> Result<(&dyn Store, SessionId), Error> {
        self.first_of(self.in_folder(folder))
    }

    pub(super) fn first_of(&self, listed: Partial<Vec<SessionInfo>>) -> Result<Found<'_>, Error> {
        let Partial { found, missing } = listed;
        match found.first() {
            Some(last) => {
                missing.into_iter().for_each(|text| self.home.warn(text));
                self.locate(last)
            }
            None if missing.is_empty() => Err(SessionsError::NoneInFolder.into()),
            None => Err(tole_audit::Error::Incomplete(missing).into()),
        }
    }

    /// The store of a listed session.
    pub fn locate(&self, session: &SessionInfo) -> Result<(&dyn Store, SessionId), Error> {
        self.view_of(&session.store, session.id)
    }

    /// Makes `tole.db` the whole database, also after another process was killed. Dropping the last
    /// clone does that for a database that it used; call this where a process ends without that.
    pub fn close(&self) -> Result<(), Error> {
        #[cfg(feature = "sqlite")]
        self.home.database.iter().try_for_each(|database| database.checkpoint())?;
        Ok(())
    }
}

use std::{fmt, ops::ControlFlow, path::PathBuf, sync::Arc};

use tole_core::{Digest, Finding, Record, Removal, SessionId, SessionInfo, Storage, Store};

use crate::{
    catalogue,
    disk::{Access, Disk, OsDisk},
    home::{Home, KIND, Result, Tuning},
    log::Outline,
    names,
    reader::Reader,
    writer::Writer,
};

/// Sessions in `sessions/ID.jsonl` under a home folder. Any number of processes may share it.
#[derive(Clone)]
pub struct JsonlStore(Arc<Home>);

impl JsonlStore {
    /// The store under `home`, which is created with the first session. Touches no file.
    pub fn new(home: impl Into<PathBuf>) -> Self {
        Self::with(Box::new(OsDisk), home.into(), Tuning::default())
    }

    /// The store on a simulated disk.
    #[cfg(feature = "simulation")]
    #[doc(hidden)]
    pub fn simulated(disk: impl Disk + 'static, home: impl Into<PathBuf>, tuning: Tuning) -> Self {
        Self::with(Box::new(disk), home.into(), tuning)
    }

    fn with(disk: Box<dyn Disk>, home: PathBuf, tuning: Tuning) -> Self {
        Self(Arc::new(Home { disk, sessions: home.join("sessions"), tuning }))
    }

    /// Where the log of a session is, or would be.
    pub fn path(&self, id: SessionId) -> PathBuf {
        self.0.log(id)
    }

    /// Deletes the unfinished logs that killed processes left, such as half of a fork. Creating or
    /// removing a session does the same.
    pub fn clear_drafts(&self) -> Result<()> {
        self.0.sweep(None)
    }
}

impl fmt::Debug for JsonlStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JsonlStore").field(&self.0.sessions).finish()
    }
}

impl Store for JsonlStore {
    fn kind(&self) -> &str {
        KIND
    }

    fn create(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Writer::create(&self.0, id)?))
    }

    fn open(&self, id: SessionId) -> Result<Box<dyn Storage>> {
        Ok(Box::new(Writer::open(&self.0, id)?))
    }

    fn read(&self, id: SessionId) -> Result<Box<dyn Record>> {
        Ok(Box::new(Reader::open(&self.0, id)?))
    }

    fn list(&self) -> Result<Vec<SessionInfo>> {
        Ok(catalogue::list(&self.0)?.sessions)
    }

    fn named(&self, name: &str) -> Result<Option<SessionId>> {
        names::find(&self.0, name)
    }

    fn scan(&self, id: SessionId, visit: &mut dyn FnMut(Finding) -> ControlFlow<()>) -> Result<()> {
        let file = self.0.open_log(id, Access::Read)?;
        let outline = Outline::of(&file, self.0.tuning.version)?;
        let is_being_written =
            || self.0.has_writer(id) || file.stat().is_ok_and(|now| now.len != outline.body.end);
        outline.scan(&file, &mut |finding| match finding {
            Finding::TornTail { .. } if is_being_written() => ControlFlow::Break(()),
            finding => visit(finding),
        })
    }

    fn blob(&self, id: SessionId, digest: &Digest) -> Result<Vec<u8>> {
        self.0.open_log(id, Access::Read)?;
        self.0.blob(id, digest)
    }

    fn remove(&self, removal: &Removal) -> Result<()> {
        self.0.remove(removal)
    }

    fn removals(&self) -> Result<Vec<Removal>> {
        self.0.removals()
    }
}

//! Finding a home's schedules, and opening one.

use std::{
    thread,
    time::{Duration, Instant},
};

use jiff::{Timestamp, tz::TimeZone};
use tole_audit::Partial;
use tole_core::{Session, SessionBuilder, SessionId, StorageError, Store};

use super::{
    agenda::{Agenda, Notes},
    book::Book,
    standing::{SESSION_PREFIX, Standing},
};
use crate::{assistant::Assistant, error::Error, sessions::SessionsError};

/// Longer than a tick holds a schedule, which it may do while it sends notices.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// The schedules of an assistant's home, and their inbox.
///
/// ```
/// use tole::schedule::{Schedule, Task, Timetable, When};
/// use tole::{Assistant, Settings, settings::Layer};
///
/// let home = tempfile::tempdir()?;
/// let assistant = Assistant::new(Settings::new(home.path(), Layer::default())?)?;
/// let schedules = assistant.schedules();
///
/// let mut when = When::default();
/// when.at = Some("in 1h".into());
/// when.tz = Some("Europe/Berlin".into());
/// let timetable = Timetable::new(&when, schedules.now())?;
/// schedules.create(Schedule::new("tea", timetable, Task::Remind("Make tea".into()), home.path()))?;
///
/// let later = schedules.now() + std::time::Duration::from_secs(3600);
/// assistant.schedules().as_of(later).tick()?;
/// assert_eq!(schedules.inbox()?.found[0].text, "Make tea");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy)]
pub struct Schedules<'a> {
    pub(super) assistant: &'a Assistant,
    time: Option<Timestamp>,
}

impl Assistant {
    /// Its schedules.
    pub fn schedules(&self) -> Schedules<'_> {
        Schedules { assistant: self, time: None }
    }
}

impl Schedules<'_> {
    /// Acts as if it were always `time`, for a test.
    #[must_use]
    pub fn as_of(self, time: Timestamp) -> Self {
        Self { time: Some(time), ..self }
    }

    /// The time by which things are due.
    pub fn now(self) -> Timestamp {
        self.time.unwrap_or_else(Timestamp::now)
    }

    /// When [`tick`](Self::tick) was last called in this home.
    pub fn last_tick(self) -> Option<Timestamp> {
        self.agenda().last_tick()
    }

    /// The earliest due time that no tick has seen to. It reads no store, so it is cheap to poll.
    pub fn next_due(self) -> Option<Timestamp> {
        self.agenda().notes()?.values().filter_map(|note| note.next).min()
    }

    /// Whether a tick could ever have something to do. It reads no store.
    pub fn needs_ticks(self) -> bool {
        let notes = self.agenda().notes().unwrap_or_default();
        self.is_shared() || notes.values().any(|note| note.is_busy || note.next.is_some())
    }

    pub(super) fn agenda(self) -> Agenda {
        Agenda::new(self.assistant.sessions().home())
    }

    /// Other machines may write to the same schedules.
    fn is_shared(self) -> bool {
        self.assistant.settings().values().database_url.is_some()
    }

    /// The agenda. It is compared with the stores if that is cheap or needed, and at each day's
    /// first tick, in case a store was restored or a file copied in.
    pub(super) fn notes(self, is_tick: bool) -> Result<Partial<Notes>, Error> {
        let day = |time| TimeZone::UTC.to_datetime(time).date();
        let is_new_day = is_tick && self.last_tick().map(day) != Some(day(self.now()));
        match self.agenda().notes() {
            Some(found) if !is_new_day && !self.is_shared() => {
                Ok(Partial { found, missing: Vec::new() })
            }
            _ => self.scan(),
        }
    }

    /// Marks each schedule busy whose session has changed behind the agenda's back.
    pub(super) fn scan(self) -> Result<Partial<Notes>, Error> {
        let Partial { found: mut sessions, missing } = self.assistant.sessions().list();
        sessions.retain(|info| info.name.as_ref().is_some_and(|n| n.starts_with(SESSION_PREFIX)));
        let found = self.agenda().change(|notes| {
            for info in sessions {
                let note = notes.entry(info.id).or_default();
                note.is_busy |= note.seq != info.seq;
            }
        })?;
        Ok(Partial { found, missing })
    }

    /// `None` if the session has been erased.
    pub(super) fn locate(&self, id: SessionId) -> Result<Option<&dyn Store>, Error> {
        match self.assistant.sessions().find_id(id) {
            Err(Error::Sessions(SessionsError::NotFound { .. })) => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    pub(super) fn builder(self) -> SessionBuilder {
        let on_event = self.assistant.host.on_event.clone();
        let secrets = self.assistant.settings().secrets().clone();
        let builder = Session::builder().secrets(secrets).on_event(move |event| on_event(event));
        whoami::hostname().into_iter().fold(builder, SessionBuilder::host)
    }

    /// Opens a schedule to write, waiting up to `patience` for another writer. `None` if the
    /// session is gone, or is no schedule.
    pub(super) fn open(self, id: SessionId, patience: Duration) -> Result<Option<Book>, Error> {
        let deadline = Instant::now() + patience;
        loop {
            let Some(store) = self.locate(id)? else { return Ok(None) };
            match self.builder().open(store, id) {
                // It is not found if it has just moved.
                Err(tole_core::Error::Storage(
                    StorageError::InUse(_) | StorageError::NotFound(_),
                )) if Instant::now() < deadline => thread::sleep(POLL),
                opened => {
                    let session = opened?;
                    let standing = Standing::read(session.record())?;
                    let book = |standing| Book::new(session, standing, store.kind(), self.agenda());
                    return Ok(standing.map(book));
                }
            }
        }
    }
}

pub(super) fn is_in_use(error: &Error) -> bool {
    matches!(error, Error::Session(tole_core::Error::Storage(StorageError::InUse(_))))
}

//! Adding, listing, pausing and removing schedules.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tole_audit::Partial;
use tole_core::{SessionId, StorageError, Store};

use super::{
    book::Book,
    definition::Schedule,
    error::ScheduleError,
    handle::{PATIENCE, Schedules},
    standing::{Line, OccurrenceStatus, SCHEDULE, SESSION_PREFIX, ScheduleState, Standing, State},
};
use crate::error::Error;

/// A time that was typed, or that a question showed, is still meant this much later.
const GRACE: Duration = Duration::from_secs(5 * 60);

/// A schedule, and how it is doing.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScheduleInfo {
    /// What it is.
    #[serde(flatten)]
    pub schedule: Schedule,
    /// Whether it runs.
    pub state: ScheduleState,
    /// Its earliest due time that has no row yet, unless it is paused.
    pub next: Option<Timestamp>,
    /// What became of its last run.
    pub last_status: Option<OccurrenceStatus>,
    /// The session that records it.
    pub session: SessionId,
}

impl Schedules<'_> {
    /// Adds a schedule, and returns its first due time. It is durable once this returns.
    pub fn create(self, schedule: Schedule) -> Result<Timestamp, Error> {
        let first = self.check(&schedule)?;
        // An agenda that was lost is made anew, or it would hold this schedule alone.
        let _ = self.notes(false)?;
        let mut book = self.open_or_draft(&schedule)?;
        let before = book.state().clone();
        if before.mode != ScheduleState::Removed {
            return Err(ScheduleError::Exists(schedule.name).into());
        }
        let cursor = before.cursor.max(first - Duration::from_secs(1));
        let never = || ScheduleError::NeverDue(schedule.timetable.to_string());
        let first = schedule.timetable.after(cursor).next().ok_or_else(never)?;
        let text = Some(format!("Scheduled {}; {}", schedule.timetable, schedule.task));
        let state = State { mode: ScheduleState::Active, cursor, failures: 0, ..before };
        book.standing = Standing { schedule: schedule.clone(), state };
        book.write(SCHEDULE, Line { text, definition: Some(schedule), ..Line::default() })?;
        self.close(book)?;
        Ok(first)
    }

    /// Delivers a reminder at once, unless there has been one of this name.
    #[cfg(feature = "flows")]
    pub(crate) fn remind_now(
        self,
        name: &str,
        text: String,
        workspace: &std::path::Path,
    ) -> Result<(), Error> {
        use super::{Task, Timetable, When};
        let find = || self.assistant.sessions().try_find(&format!("{SESSION_PREFIX}{name}"));
        if find()?.is_none() {
            let past = self.now() - Duration::from_secs(1);
            let when = When { at: Some(format!("{past:.0}")), ..When::default() };
            let timetable = Timetable::new(&when, self.now())?;
            self.create(Schedule::new(name, timetable, Task::Remind(text), workspace))?;
        }
        find()?.map_or(Ok(()), |(_, id)| self.attend(id))
    }

    /// Refuses what [`create`](Self::create) would, and gives the first due time.
    pub(super) fn check(self, schedule: &Schedule) -> Result<Timestamp, Error> {
        schedule.check()?;
        match self.get(&schedule.name) {
            Ok(info) if info.state != ScheduleState::Ended => {
                return Err(ScheduleError::Exists(schedule.name.clone()).into());
            }
            Ok(_) | Err(Error::Schedule(ScheduleError::NotFound(_))) => {}
            Err(error) => return Err(error),
        }
        let grace = if schedule.timetable.repeats() { Duration::from_secs(1) } else { GRACE };
        let first = schedule.timetable.after(self.now() - grace).next();
        Ok(first.ok_or_else(|| ScheduleError::NeverDue(schedule.timetable.to_string()))?)
    }

    /// The book of this name. It counts as removed if it is new, or has ended.
    fn open_or_draft(self, schedule: &Schedule) -> Result<Book, Error> {
        let name = format!("{SESSION_PREFIX}{}", schedule.name);
        let sessions = self.assistant.sessions();
        if let Some((_, id)) = sessions.try_find(&name)? {
            let mut book = self.open(id, PATIENCE)?.ok_or(StorageError::NameTaken(name))?;
            if has_ended(&book.standing) {
                book.state().mode = ScheduleState::Removed;
            }
            return Ok(book);
        }
        let store = sessions.for_new()?;
        let session = self.builder().name(name).draft(store)?;
        let state = State { mode: ScheduleState::Removed, ..State::default() };
        let standing = Standing { schedule: schedule.clone(), state };
        Ok(Book::new(session, standing, store.kind(), self.agenda()))
    }

    /// The schedule of this name.
    pub fn get(self, name: &str) -> Result<ScheduleInfo, Error> {
        let found = self.assistant.sessions().try_find(&format!("{SESSION_PREFIX}{name}"))?;
        let info = found.map(|(store, id)| self.describe(store, id)).transpose()?.flatten();
        Ok(info.ok_or_else(|| ScheduleError::NotFound(name.to_owned()))?)
    }

    /// All schedules, by name.
    pub fn list(self) -> Result<Partial<Vec<ScheduleInfo>>, Error> {
        let Partial { found: notes, mut missing } = self.scan()?;
        let mut found = Vec::new();
        for id in notes.into_keys() {
            let describe = || self.locate(id)?.map_or(Ok(None), |store| self.describe(store, id));
            match describe() {
                Ok(info) => found.extend(info),
                Err(error) => missing.push(format!("the schedule in {}: {error}", id.short())),
            }
        }
        found.sort_by(|one, other| one.schedule.name.cmp(&other.schedule.name));
        Ok(Partial { found, missing })
    }

    fn describe(self, store: &dyn Store, id: SessionId) -> Result<Option<ScheduleInfo>, Error> {
        let Some(standing) = Standing::read(&*store.read(id)?)? else { return Ok(None) };
        let state = match standing.state.mode {
            ScheduleState::Removed => return Ok(None),
            _ if has_ended(&standing) => ScheduleState::Ended,
            mode => mode,
        };
        Ok(Some(ScheduleInfo {
            next: standing.next_due().filter(|_| state == ScheduleState::Active),
            last_status: standing.state.last_status,
            schedule: standing.schedule,
            state,
            session: id,
        }))
    }

    /// Starts no more runs until it is resumed. The due times in between are skipped.
    pub fn pause(self, name: &str) -> Result<(), Error> {
        self.switch(name, ScheduleState::Paused, "Paused")
    }

    /// Lets a paused schedule run from now on.
    pub fn resume(self, name: &str) -> Result<(), Error> {
        self.switch(name, ScheduleState::Active, "Resumed")
    }

    /// Ends a schedule. Its record stays, and a run that is going is left to finish.
    pub fn remove(self, name: &str) -> Result<(), Error> {
        self.switch(name, ScheduleState::Removed, "Removed")
    }

    fn switch(self, name: &str, mode: ScheduleState, text: &str) -> Result<(), Error> {
        let (info, mut book) = self.open_named(name)?;
        if info.state == mode {
            return Ok(());
        }
        if info.state != ScheduleState::Active || mode == ScheduleState::Removed {
            book.pass_over(self.now(), OccurrenceStatus::Skipped)?;
        }
        let state = book.state();
        state.mode = mode;
        state.failures = 0;
        book.write_change(text)?;
        self.settle(&mut book)?;
        self.close(book)
    }

    pub(super) fn open_named(self, name: &str) -> Result<(ScheduleInfo, Book), Error> {
        let book = self.open(self.get(name)?.session, PATIENCE)?;
        let book = book.ok_or_else(|| ScheduleError::NotFound(name.to_owned()))?;
        // It may have changed while another writer had it.
        Ok((self.get(name)?, book))
    }
}

fn has_ended(standing: &Standing) -> bool {
    let Standing { schedule, state } = standing;
    state.open.is_none() && schedule.timetable.after(state.cursor).next().is_none()
}

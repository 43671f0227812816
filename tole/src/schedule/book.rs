//! A schedule's session, open to write.

use jiff::Timestamp;
use tole_core::{Durability, Json, Payload, Session, SessionId};

use super::{
    agenda::{Agenda, Note},
    definition::Schedule,
    standing::{Line, OCCURRENCE, OccurrenceStatus, SCHEDULE, Standing, State},
};
use crate::error::Error;

const DUE_TIMES_PER_ENTRY: usize = 1000;

/// Change `standing`, and then write an entry, which carries it.
pub(super) struct Book {
    pub(super) session: Session,
    pub(super) standing: Standing,
    /// The kind of its store, where its runs go too.
    pub(super) store: String,
    agenda: Agenda,
    is_marked: bool,
}

impl Book {
    pub(super) fn new(session: Session, standing: Standing, store: &str, agenda: Agenda) -> Self {
        Self { session, standing, store: store.to_owned(), agenda, is_marked: false }
    }

    pub(super) fn schedule(&self) -> &Schedule {
        &self.standing.schedule
    }

    pub(super) fn state(&mut self) -> &mut State {
        &mut self.standing.state
    }

    pub(super) fn write(&mut self, kind: &str, line: Line) -> Result<(), Error> {
        if !self.is_marked {
            self.agenda.mark_busy(self.session.id())?;
            self.is_marked = true;
        }
        let schedule = self.schedule().name.clone();
        let line = Line { schedule, state: self.standing.state.clone(), ..line };
        let json =
            Json::new(&line).map_err(|error| Error::io("keep the schedule")(error.into()))?;
        self.session.write(Payload::Other { kind: kind.to_owned(), json }, Durability::Flushed)?;
        self.standing.state = line.state_at(self.session.record().head().seq);
        Ok(())
    }

    pub(super) fn write_change(&mut self, text: &str) -> Result<(), Error> {
        self.write(SCHEDULE, Line { text: Some(text.to_owned()), ..Line::default() })
    }

    /// With a `text`, it is an item of the inbox.
    pub(super) fn write_occurrence(
        &mut self,
        due: Timestamp,
        status: OccurrenceStatus,
        session: Option<SessionId>,
        text: Option<String>,
    ) -> Result<(), Error> {
        self.state().last_status = Some(status);
        let line = Line { due: vec![due], status: Some(status), session, text, ..Line::default() };
        self.write(OCCURRENCE, line)
    }

    /// Gives each due time up to `end` that has no row this status, and counts them.
    pub(super) fn pass_over(
        &mut self,
        end: Timestamp,
        status: OccurrenceStatus,
    ) -> Result<u64, Error> {
        let mut count = 0;
        loop {
            let times = self.schedule().timetable.after(self.standing.state.cursor);
            let due: Vec<_> =
                times.take_while(|due| *due <= end).take(DUE_TIMES_PER_ENTRY).collect();
            let Some(last) = due.last() else { return Ok(count) };
            count += due.len() as u64;
            self.state().cursor = *last;
            self.write(OCCURRENCE, Line { due, status: Some(status), ..Line::default() })?;
        }
    }

    /// Brings the agenda up to date, and then lets go of the session.
    pub(super) fn close(self, sends_notices: bool) -> Result<(), Error> {
        let state = &self.standing.state;
        let owes_notice = state.last_item > state.notified_through.max(state.read_through);
        let note = Note {
            seq: self.session.record().head().seq,
            next: self.standing.next_due(),
            is_busy: state.open.is_some() || sends_notices && owes_notice,
            has_unread: state.last_item > state.read_through,
        };
        self.agenda.set(self.session.id(), Some(note))
    }
}

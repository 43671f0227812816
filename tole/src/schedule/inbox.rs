//! The results that nobody has read, and the questions that wait.

use std::{collections::BTreeMap, time::SystemTime};

use jiff::Timestamp;
use serde::Serialize;
use tole_audit::Partial;
use tole_core::{Direction, Entries, Record, Seq, SessionId};

use super::{
    handle::{PATIENCE, Schedules},
    standing::{Line, OccurrenceStatus, Standing, State},
};
use crate::error::Error;

/// A reminder, the result of a run, or a question that a run waits on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct InboxItem {
    /// The schedule's name.
    pub schedule: String,
    /// When it was due.
    pub due: Timestamp,
    /// What became of it.
    pub status: OccurrenceStatus,
    /// The run's session. A reminder has none.
    pub session: Option<SessionId>,
    /// What there is to read. A run's text ends with its receipt.
    pub text: String,
    #[serde(skip)]
    book: SessionId,
    #[serde(skip)]
    pub(super) seq: Seq,
}

impl Schedules<'_> {
    /// What is unread or waits, oldest first. Nothing is marked as read, and no run is started.
    pub fn inbox(self) -> Result<Partial<Vec<InboxItem>>, Error> {
        self.catch_up()?;
        self.peek()
    }

    /// Records the results of runs that a person has carried on.
    pub fn catch_up(self) -> Result<(), Error> {
        for (id, _) in self.notes(false)?.found.into_iter().filter(|(_, note)| note.is_busy) {
            let settle = || {
                let Some(mut book) = self.open_if_free(id)? else { return Ok(()) };
                self.settle(&mut book)?;
                self.close(book)
            };
            if let Err(error) = settle() {
                self.assistant.host.warn(format!("the schedule in {}: {error}", id.short()));
            }
        }
        Ok(())
    }

    /// As [`inbox`](Self::inbox), as far as ticks have recorded it. It writes nothing.
    pub fn peek(self) -> Result<Partial<Vec<InboxItem>>, Error> {
        let mut inbox = Partial { found: Vec::new(), missing: Vec::new() };
        let notes = self.agenda().notes().unwrap_or_default();
        for (id, _) in notes.into_iter().filter(|(_, note)| note.is_busy || note.has_unread) {
            match self.unread(id) {
                Ok(items) => inbox.found.extend(items),
                Err(error) => {
                    inbox.missing.push(format!("the schedule in {}: {error}", id.short()))
                }
            }
        }
        inbox.found.sort_by_key(|item| item.due);
        Ok(inbox)
    }

    /// Until this changes, [`peek`](Self::peek) has nothing new. It reads no store, so it is cheap
    /// to poll.
    pub fn changed_at(self) -> Option<SystemTime> {
        self.agenda().changed_at()
    }

    /// Takes these items out of the inbox. A question stays until it is answered.
    pub fn mark_read(self, items: &[InboxItem]) -> Result<(), Error> {
        let mut last = BTreeMap::new();
        for item in items {
            let seq = last.entry(item.book).or_insert(item.seq);
            *seq = item.seq.max(*seq);
        }
        for (id, seq) in last {
            let Some(mut book) = self.open(id, PATIENCE)? else { continue };
            if seq > book.state().read_through {
                book.state().read_through = seq;
                book.state().notified.clear();
                book.write_change("Read")?;
            }
            self.close(book)?;
        }
        Ok(())
    }

    fn unread(self, id: SessionId) -> Result<Vec<InboxItem>, Error> {
        let Some(store) = self.locate(id)? else { return Ok(Vec::new()) };
        let record = store.read(id)?;
        let Some(Standing { state, .. }) = Standing::read(&*record)? else { return Ok(Vec::new()) };
        let question = state.open.as_ref().and_then(|open| open.question);
        let first = question.unwrap_or(Seq::MAX).min(state.read_through + 1);
        items(id, &*record, &state, first).collect()
    }
}

/// The items from the entry `first` on, without the questions that have been answered.
pub(super) fn items<'a>(
    book: SessionId,
    record: &'a dyn Record,
    state: &State,
    first: Seq,
) -> impl Iterator<Item = Result<InboxItem, Error>> + use<'a> {
    let question = state.open.as_ref().and_then(|open| open.question);
    let item = move |seq, line: Line| {
        let status = line.status?;
        let is_answered = status == OccurrenceStatus::Waiting && question != Some(seq);
        let text = line.text.filter(|_| !is_answered)?;
        let due = *line.due.last()?;
        Some(InboxItem {
            schedule: line.schedule,
            due,
            status,
            session: line.session,
            text,
            book,
            seq,
        })
    };
    Entries::new(record, first, Direction::Forward).filter_map(move |entry| {
        let read = || {
            let entry = entry?;
            Ok(Line::of(&entry)?.and_then(|line| item(entry.seq, line)))
        };
        read().transpose()
    })
}

//! Running what is due.

use std::{thread, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use tole_audit::Partial;
use tole_core::SessionId;

use super::{
    agenda::Note,
    book::Book,
    error::ScheduleError,
    handle::{PATIENCE, Schedules, is_in_use},
    progress::Progress,
    run::Run,
    standing::Standing,
};
use crate::error::Error;

/// If more runs than this are slow, the next tick takes up the rest.
const THREADS_MAX: usize = 32;
/// Whoever holds a schedule for longer is another tick, which does this one's work.
const BRIEFLY: Duration = Duration::from_secs(2);

impl Schedules<'_> {
    /// Runs what is due and what a crash interrupted, sends notices, and waits for all of that.
    ///
    /// A run that fails is a result, and goes to the inbox. What is returned is a sentence for each
    /// store or schedule that could not be read or written; the others have been seen to.
    pub fn tick(self) -> Result<Vec<String>, Error> {
        let Partial { found: mut notes, missing } = self.notes(true)?;
        let now = self.now();
        self.agenda().note_tick(now);
        notes.retain(|_, note| note.is_busy || note.next.is_some_and(|due| due <= now));
        let threads = notes.len().min(THREADS_MAX);
        let queue = Mutex::new(notes.into_keys());
        let problems = Mutex::new(missing);
        let is_stopped = || self.assistant.host.cancel.as_ref().is_some_and(|c| c.is_cancelled());
        let next = || queue.lock().next().filter(|_| !is_stopped());
        let work = || {
            while let Some(id) = next() {
                if let Err(error) = self.attend(id) {
                    problems.lock().push(format!("the schedule in {}: {error}", id.short()));
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // With fewer threads it only takes longer.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        Ok(problems.into_inner())
    }

    /// Runs a schedule now, besides its due times and even if it is paused, and waits for that.
    /// Returns the due time of the row that this adds.
    pub fn run(self, name: &str) -> Result<Timestamp, Error> {
        let (_, mut book) = self.open_named(name)?;
        self.settle(&mut book)?;
        if book.state().open.is_some() {
            return Err(ScheduleError::Running(name.to_owned()).into());
        }
        // The timetable's own times are whole seconds, so this is never one of them.
        let now = self.now().as_millisecond();
        let due = Timestamp::from_millisecond(now | 1).unwrap_or_default();
        let run = self.start(&mut book, due, 0)?;
        self.carry_out(book, run)?;
        Ok(due)
    }

    pub(super) fn attend(self, id: SessionId) -> Result<(), Error> {
        let Some(mut book) = self.open_if_free(id)? else { return Ok(()) };
        if self.settle(&mut book)? {
            let run = self.take_up(&mut book)?;
            self.carry_out(book, run)?;
            let Some(reopened) = self.open_if_free(id)? else { return Ok(()) };
            book = reopened;
        }
        let run = self.advance(&mut book)?;
        self.carry_out(book, run)
    }

    /// Opens a schedule, unless someone else is at it. Any other session is taken off the agenda,
    /// and is not written to.
    pub(super) fn open_if_free(self, id: SessionId) -> Result<Option<Book>, Error> {
        let Some(store) = self.locate(id)? else {
            return self.agenda().set(id, None).map(|()| None);
        };
        let record = store.read(id)?;
        if Standing::read(&*record)?.is_none() {
            let idle = Note { seq: record.head().seq, ..Note::default() };
            return self.agenda().set(id, Some(idle)).map(|()| None);
        }
        drop(record);
        match self.open(id, BRIEFLY) {
            Err(error) if is_in_use(&error) => Ok(None),
            opened => opened,
        }
    }

    /// The book is closed while the run goes, so that later ticks can give their due times a row.
    fn carry_out(self, mut book: Book, run: Option<Run>) -> Result<(), Error> {
        let id = book.session.id();
        if let Some(mut run) = run {
            self.close(book)?;
            let progress = run.work()?;
            let Some(reopened) = self.open(id, PATIENCE)? else { return Ok(()) };
            book = reopened;
            let open = book.state().open.as_ref().map(|open| open.session);
            if let Progress::Rested(status, text) = progress
                && open == Some(run.session().id())
            {
                self.conclude(&mut book, status, &text)?;
            }
        }
        self.deliver(&mut book)?;
        self.close(book)
    }
}

//! The steps that a schedule takes while its book is open: giving each due time its row, claiming
//! a run, and recording how one ended.

use std::time::Duration;

use jiff::Timestamp;
use tole_core::{Facts, SessionId, Store, checked_entry, text::clip};

use super::{
    book::Book,
    definition::Task,
    handle::{Schedules, is_in_use},
    progress::Progress,
    receipt::receipt,
    run::Run,
    standing::{Line, OccurrenceStatus, Open, ScheduleState},
};
use crate::error::Error;

/// A run that takes its process down with it is not tried for ever.
const STARTS_MAX: u32 = 3;
const FAILURES_MAX: u32 = 3;
const RESULT_BYTES_MAX: usize = 32 << 10;
/// A reminder that comes later than this says so.
const ON_TIME: Duration = Duration::from_secs(5 * 60);

impl Schedules<'_> {
    /// Records what has become of the open run. Returns `true` if it is unfinished and no process
    /// is at work on it.
    pub(super) fn settle(self, book: &mut Book) -> Result<bool, Error> {
        let Some(open) = book.state().open.clone() else { return Ok(false) };
        let failed = OccurrenceStatus::Failed;
        let Some(store) = self.locate(open.session)? else {
            return self.conclude(book, failed, "Its session was erased.").map(|()| false);
        };
        let is_removed = book.state().mode == ScheduleState::Removed;
        let read = || Progress::read(open.session, &*store.read(open.session)?);
        let progress = match read()? {
            rested @ Progress::Rested(..) => rested,
            _ => match store.open(open.session).map_err(Error::from) {
                Err(error) if is_in_use(&error) => return Ok(false),
                // It may have come to rest since it was read.
                opened => Progress::read(open.session, &*opened?)?,
            },
        };
        match progress {
            Progress::Rested(OccurrenceStatus::Done, text) => {
                self.conclude(book, OccurrenceStatus::Done, &text)?;
            }
            _ if is_removed => self.conclude(book, failed, "The schedule was removed.")?,
            Progress::Rested(status, text) => self.conclude(book, status, &text)?,
            _ if open.starts >= STARTS_MAX => {
                let text = format!("It was interrupted {STARTS_MAX} times, and is given up.");
                self.conclude(book, failed, &text)?;
            }
            _ => return Ok(true),
        }
        Ok(false)
    }

    /// Gives every due time up to now its row, and starts the latest if it may still run.
    pub(super) fn advance(self, book: &mut Book) -> Result<Option<Run>, Error> {
        let now = self.now();
        if book.state().mode != ScheduleState::Active {
            return Ok(None);
        }
        if book.state().open.is_some() {
            return book.pass_over(now, OccurrenceStatus::Skipped).map(|_| None);
        }
        let cursor = book.state().cursor;
        let latest = book.schedule().timetable.after(cursor).take_while(|due| *due <= now).last();
        let Some(due) = latest else { return Ok(None) };
        let missed = book.pass_over(due - Duration::from_millis(1), OccurrenceStatus::Missed)?;
        book.state().cursor = due;
        let schedule = book.schedule();
        let lateness = now.duration_since(due).unsigned_abs();
        if !schedule.is_reminder() && lateness.as_secs() > schedule.late_seconds {
            let time = schedule.timetable.show(due);
            let text = format!("Missed: no tick came in time for {time}.{}", also_missed(missed));
            book.write_occurrence(due, OccurrenceStatus::Missed, None, Some(text))?;
            return Ok(None);
        }
        self.start(book, due, missed)
    }

    /// Claims `due`. The claim is flushed before anything runs.
    pub(super) fn start(
        self,
        book: &mut Book,
        due: Timestamp,
        missed: u64,
    ) -> Result<Option<Run>, Error> {
        let schedule = book.schedule();
        if let Task::Remind(text) = &schedule.task {
            let is_late = self.now().duration_since(due).unsigned_abs() > ON_TIME;
            let late = format!("\n\nThis is late: it was due on {}.", schedule.timetable.show(due));
            let text = format!("{text}{}{}", if is_late { &late } else { "" }, also_missed(missed));
            return book
                .write_occurrence(due, OccurrenceStatus::Done, None, Some(text))
                .map(|()| None);
        }
        let session = self.session_for(book, due)?;
        book.state().open = Some(Open { due, session, starts: 0, missed, question: None });
        self.take_up(book)
    }

    /// Opens the open run, and records one more start of it.
    pub(super) fn take_up(self, book: &mut Book) -> Result<Option<Run>, Error> {
        let Some(open) = book.state().open.clone() else { return Ok(None) };
        let store = self.assistant.sessions().find_id(open.session)?;
        let facts = Facts::of(store.read(open.session)?.head())?;
        let assistant = self.assistant.clone().keeping_in(&book.store);
        let run = match Run::open(&assistant, book.schedule(), open.session, &facts) {
            Ok(run) => run,
            Err(error) if error.is_storage() => return Err(error),
            Err(error) => {
                let text = format!("It could not start: {error}");
                return self.conclude(book, OccurrenceStatus::Failed, &text).map(|()| None);
            }
        };
        book.state().open = Some(Open { starts: open.starts + 1, question: None, ..open });
        book.write_occurrence(open.due, OccurrenceStatus::Running, Some(open.session), None)?;
        Ok(Some(run))
    }

    /// An empty session for the run. A crash just before the claim may have left it already.
    fn session_for(self, book: &Book, due: Timestamp) -> Result<SessionId, Error> {
        let name = format!("{}@{due}", book.schedule().name);
        let store = self.assistant.sessions().find_id(book.session.id())?;
        let builder = self.builder().workspace(&book.schedule().workspace);
        let is_empty = |store: &dyn Store, id| {
            Ok::<_, Error>(matches!(Progress::read(id, &*store.read(id)?)?, Progress::Unstarted))
        };
        Ok(match self.assistant.sessions().try_find(&name)? {
            Some((store, id)) if is_empty(store, id)? => id,
            Some(_) => builder.create(store)?.id(),
            None => builder.name(name).create(store)?.id(),
        })
    }

    /// Records that the open run is done, has failed or waits, with its receipt.
    pub(super) fn conclude(
        self,
        book: &mut Book,
        status: OccurrenceStatus,
        text: &str,
    ) -> Result<(), Error> {
        let Some(open) = book.state().open.clone() else { return Ok(()) };
        let text = clip(text.trim_end(), RESULT_BYTES_MAX);
        if status == OccurrenceStatus::Waiting && has_asked(book, &open, &text)? {
            return Ok(());
        }
        let mut text = format!("{text}{}", also_missed(open.missed));
        let state = book.state();
        if status != OccurrenceStatus::Waiting {
            state.open = None;
        }
        match status {
            OccurrenceStatus::Done => state.failures = 0,
            // The day's limit says nothing about the schedule.
            OccurrenceStatus::Failed if !self.assistant.is_past_daily_limit() => {
                state.failures += 1
            }
            _ => {}
        }
        if state.failures >= FAILURES_MAX && state.mode == ScheduleState::Active {
            state.mode = ScheduleState::Paused;
            text +=
                &format!("\n\nThe schedule is paused, since {FAILURES_MAX} runs in a row failed.");
        }
        if let Some(store) = self.locate(open.session)? {
            text += &format!("\n\n{}", receipt(&*store.read(open.session)?)?);
        }
        book.write_occurrence(open.due, status, Some(open.session), Some(text))
    }
}

fn has_asked(book: &Book, open: &Open, question: &str) -> Result<bool, Error> {
    let Some(seq) = open.question else { return Ok(false) };
    let line = Line::of(&checked_entry(book.session.record(), seq)?)?;
    Ok(line.and_then(|line| line.text).is_some_and(|text| text.starts_with(question)))
}

fn also_missed(count: u64) -> String {
    match count {
        0 => String::new(),
        1 => "\n\nOne earlier due time was missed.".to_owned(),
        _ => format!("\n\n{count} earlier due times were missed."),
    }
}

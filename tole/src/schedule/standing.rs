//! The entries of a schedule's session.
//!
//! Each carries the whole [`State`] that follows from it, so that only the last is ever read.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tole_core::{
    Direction, Entries, Entry, Facts, Record, Seq, SessionId, StorageError, checked_entry,
    payload::Origin,
};

use super::{definition::Schedule, error::ScheduleError};

pub(crate) const SESSION_PREFIX: &str = "schedule/";
/// A definition or a change.
pub(super) const SCHEDULE: &str = "schedule";
pub(super) const OCCURRENCE: &str = "occurrence";
pub(super) const DELIVERED: &str = "occurrence_delivered";

/// What became of a due time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OccurrenceStatus {
    /// Its run has begun, and has not ended.
    Running,
    /// Its run has ended with a result.
    Done,
    /// Its run has ended without one.
    Failed,
    /// Its run waits for a person.
    Waiting,
    /// No tick came in time.
    Missed,
    /// The schedule was paused, or an earlier run had not ended.
    Skipped,
}

/// Whether a schedule runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ScheduleState {
    /// It does.
    #[default]
    Active,
    /// Not until it is resumed.
    Paused,
    /// It has no due time left.
    Ended,
    /// It was removed. Its record stays.
    Removed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) mode: ScheduleState,
    /// The entry that holds the definition in force.
    pub(super) definition: Seq,
    /// Every due time up to here has its row.
    pub(super) cursor: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) open: Option<Open>,
    /// Runs that failed in a row.
    pub(super) failures: u32,
    pub(super) last_status: Option<OccurrenceStatus>,
    /// The newest entry that is an item of the inbox.
    pub(super) last_item: Seq,
    pub(super) read_through: Seq,
    pub(super) notified_through: Seq,
    /// The channels that the next item has been sent to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) notified: Vec<String>,
}

/// The run that has not ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Open {
    pub(super) due: Timestamp,
    pub(super) session: SessionId,
    pub(super) starts: u32,
    /// How many due times were missed just before it.
    pub(super) missed: u64,
    /// The item that says what it waits for.
    pub(super) question: Option<Seq>,
}

/// The payload of any of a schedule's entries.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Line {
    pub(super) schedule: String,
    /// For a person. In an occurrence it makes the entry an item of the inbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) definition: Option<Schedule>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) due: Vec<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) status: Option<OccurrenceStatus>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) session: Option<SessionId>,
    /// The item that was delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) item: Option<Seq>,
    pub(super) state: State,
}

impl Line {
    /// `None` for an entry of another kind.
    pub(super) fn of(entry: &Entry) -> Result<Option<Self>, StorageError> {
        if ![SCHEDULE, OCCURRENCE, DELIVERED].contains(&&*entry.kind) {
            return Ok(None);
        }
        entry.payload.parse().map(Some).map_err(|error| damage(entry.seq, error))
    }

    pub(super) fn is_item(&self) -> bool {
        self.status.is_some() && self.text.is_some()
    }

    /// The state once this is the entry at `seq`, which it could not know when it was written.
    pub(super) fn state_at(&self, seq: Seq) -> State {
        let mut state = self.state.clone();
        if self.definition.is_some() {
            state.definition = seq;
        }
        if self.is_item() {
            state.last_item = seq;
        }
        if let (Some(OccurrenceStatus::Waiting), Some(open)) = (self.status, &mut state.open) {
            open.question = Some(seq);
        }
        state
    }
}

/// Where a schedule stands.
#[derive(Clone, Debug)]
pub(super) struct Standing {
    pub(super) schedule: Schedule,
    pub(super) state: State,
}

impl Standing {
    /// `None` if the session is no schedule. Nor is a fork or an import of one, which would run
    /// with rights that nobody here gave.
    pub(super) fn read(record: &dyn Record) -> Result<Option<Self>, StorageError> {
        let facts = Facts::of(record.head())?;
        if !is_schedule(&facts) {
            return Ok(None);
        }
        for entry in Entries::new(record, record.head().seq, Direction::Backward) {
            let entry = entry?;
            let Some(line) = Line::of(&entry)? else { continue };
            // These entries grant rights, so neither is taken on trust.
            checked_entry(record, entry.seq)?;
            let state = line.state_at(entry.seq);
            let defined = Line::of(&checked_entry(record, state.definition)?)?;
            let schedule = defined.and_then(|line| line.definition);
            let schedule =
                schedule.ok_or_else(|| damage(state.definition, "it defines nothing"))?;
            return Ok(Some(Self { schedule, state }));
        }
        Ok(None)
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        let next = self.schedule.timetable.after(self.state.cursor).next();
        next.filter(|_| self.state.mode == ScheduleState::Active)
    }
}

fn is_schedule(facts: &Facts) -> bool {
    let has_name = facts.name.as_ref().is_some_and(|name| name.starts_with(SESSION_PREFIX));
    has_name && facts.origin == Some(Origin::New) && facts.inherited_before == 0
}

/// The run that an entry of a schedule is about.
pub(crate) fn run_of(entry: &Entry) -> Option<SessionId> {
    Line::of(entry).ok()??.session
}

/// Refuses to rename a schedule.
pub(crate) fn check_rename(record: &dyn Record) -> Result<(), ScheduleError> {
    match Standing::read(record) {
        Ok(Some(standing)) if standing.state.mode != ScheduleState::Removed => {
            Err(ScheduleError::Renamed)
        }
        _ => Ok(()),
    }
}

fn damage(seq: Seq, cause: impl ToString) -> StorageError {
    StorageError::Damaged { place: format!("seq {seq}"), cause: cause.to_string() }
}

/// How the names of the reminders that a run's gates sent begin.
pub(crate) fn notice_prefix(run: SessionId) -> String {
    format!("gate-{}-", run.short())
}

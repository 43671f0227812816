//! How far a run has got, by its record alone.

use tole_core::{
    Direction, Entries, Facts, Finish, Outcome, Payload, Record, SessionId, SessionInfo, Status,
    payload::Notice, text::headline,
};

use super::standing::OccurrenceStatus;
use crate::error::Error;

const ARGUMENTS_CHARS_MAX: usize = 300;

pub(super) enum Progress {
    Unstarted,
    /// A process is at work on it, or was until a crash.
    Unfinished,
    /// It is done, has failed or waits, and this says how.
    Rested(OccurrenceStatus, String),
}

impl Progress {
    pub(super) fn read(id: SessionId, record: &dyn Record) -> Result<Self, Error> {
        let facts = Facts::of(record.head())?;
        #[cfg(feature = "flows")]
        if facts.job.is_some() {
            return of_flow(record);
        }
        Ok(match SessionInfo::new(id, "", record.head()).state {
            Status::Idle if facts.title.is_none() => Self::Unstarted,
            Status::Idle | Status::Failed => ending(record)?,
            Status::Waiting => Self::Rested(OccurrenceStatus::Waiting, question(record)?),
            _ => Self::Unfinished,
        })
    }
}

fn backwards(record: &dyn Record) -> impl Iterator<Item = Result<Payload, Error>> {
    Entries::new(record, record.head().seq, Direction::Backward).map(|entry| Ok(entry?.read()?))
}

fn ending(record: &dyn Record) -> Result<Progress, Error> {
    let failed = |text| Ok(Progress::Rested(OccurrenceStatus::Failed, text));
    for payload in backwards(record) {
        match payload? {
            Payload::TurnEnd(end) if end.outcome != Outcome::Done => {
                return failed(format!("It failed: {}", end.cause.unwrap_or_default()));
            }
            Payload::Assistant(reply) if reply.completion() != Finish::Complete => {
                return failed(format!("The answer was cut off or refused:\n\n{}", reply.text));
            }
            Payload::Assistant(reply) => {
                return Ok(Progress::Rested(OccurrenceStatus::Done, reply.text));
            }
            _ => {}
        }
    }
    failed("It ended with no answer.".to_owned())
}

fn question(record: &dyn Record) -> Result<String, Error> {
    let mut asked = None;
    for payload in backwards(record) {
        let calls = match payload? {
            Payload::Notice(Notice::Asked { call, why, .. }) => {
                asked.get_or_insert((call, why));
                continue;
            }
            Payload::Assistant(reply) => reply.calls,
            _ => continue,
        };
        if let Some((id, why)) = &asked
            && let Some(call) = calls.iter().find(|call| call.id == *id)
        {
            let arguments = headline(&call.arguments, ARGUMENTS_CHARS_MAX);
            return Ok(format!("It waits for your approval of {} {arguments}: {why}.", call.tool));
        }
    }
    Ok("It waits for your approval.".to_owned())
}

#[cfg(feature = "flows")]
fn of_flow(record: &dyn Record) -> Result<Progress, Error> {
    use tole_flow::{Outcome, RunStatus, Stop};

    let run = RunStatus::read(record, false)?;
    Ok(match (run.outcome, run.stop) {
        (None, _) | (_, Some(Stop::Interrupted)) => Progress::Unfinished,
        (_, None) => Progress::Rested(OccurrenceStatus::Done, format!("{:#}", run.result)),
        (Some(Outcome::Waiting), Some(stop)) => {
            Progress::Rested(OccurrenceStatus::Waiting, stop.to_string())
        }
        (_, Some(stop)) => Progress::Rested(OccurrenceStatus::Failed, stop.to_string()),
    })
}

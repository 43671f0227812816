//! The library's types as plain ones.

use std::fmt::Display;

use serde_json::json;
use tole::{Update, sessions::SessionsError};
use tole_core::{self as core, Entry, Error, Preview, Question, SessionInfo, StorageError};

use crate::api::{ErrorKind, Event, LogEntry, Risk, SessionSummary, ToleError, Usage};

impl ToleError {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn panic() -> Self {
        tole::Error::Panicked.into()
    }
}

impl From<StorageError> for ToleError {
    fn from(error: StorageError) -> Self {
        let kind = match error {
            StorageError::NotFound(_) => ErrorKind::NotFound,
            StorageError::InUse(_) | StorageError::NameTaken(_) => ErrorKind::InUse,
            _ => ErrorKind::Storage,
        };
        Self::new(kind, error)
    }
}

impl From<Error> for ToleError {
    fn from(error: Error) -> Self {
        match error {
            Error::Storage(error) => error.into(),
            Error::Provider(_)
            | Error::BadSummary
            | Error::StepLimit(_)
            | Error::TokenLimit(_)
            | Error::EmptyAnswer(_)
            | Error::Stuck(_) => Self::new(ErrorKind::Model, error),
            _ => Self::invalid(error),
        }
    }
}

impl From<tole::Error> for ToleError {
    fn from(error: tole::Error) -> Self {
        use tole::Error::{Audit, Busy, Io, NotWaiting, Panicked, Session, Sessions, Undo};

        let kind = match error {
            Session(error) => return error.into(),
            Sessions(SessionsError::NotFound { .. }) | NotWaiting(_) => ErrorKind::NotFound,
            Busy => ErrorKind::Busy,
            Panicked => ErrorKind::Panic,
            Audit(tole::sessions::AuditError::Query(_)) => ErrorKind::Invalid,
            Audit(_) | Undo(_) | Io { .. } => ErrorKind::Storage,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error)
    }
}

impl From<Risk> for core::Risk {
    fn from(risk: Risk) -> Self {
        match risk {
            Risk::ReadOnly => Self::ReadOnly,
            Risk::Write => Self::Write,
            Risk::Destructive => Self::Destructive,
        }
    }
}

impl From<&Question> for Event {
    fn from(question: &Question) -> Self {
        Self::Approval {
            call: question.call.to_string(),
            tool: question.tool.clone(),
            risk: match question.risk {
                core::Risk::ReadOnly => Risk::ReadOnly,
                core::Risk::Write => Risk::Write,
                core::Risk::Destructive => Risk::Destructive,
            },
            title: question.title.clone(),
            why: question.why.clone(),
            preview: match &question.preview {
                Some(Preview::Command(text) | Preview::Diff(text) | Preview::Text(text)) => {
                    text.clone()
                }
                _ => question.title.clone(),
            },
            always: question.always.iter().map(ToString::to_string).collect(),
        }
    }
}

pub(crate) fn update(update: Update) -> Option<Event> {
    Some(match update {
        Update::Event(inner) => event(inner)?,
        Update::Note(text) => Event::Note { text },
        Update::Question(question) => (&question).into(),
        Update::Confirm { id, text } => Event::Confirm { id, text },
        Update::RunTool { call, tool, arguments } => {
            Event::RunTool { call, tool, arguments: arguments.to_string() }
        }
        Update::TurnEnded { turn, summary, error } => Event::TurnEnded {
            outcome: turn.outcome.to_string(),
            answer: turn.answer,
            error: error.map(ToleError::from),
            finish: turn.finish.to_string(),
            usage: turn.usage.map(|usage| Usage {
                input_tokens: usage.input_tokens,
                output_tokens: usage.output_tokens,
                cached_tokens: usage.cached_tokens,
                cost: summary.cost,
            }),
            files: summary.files,
        },
        Update::Responded(responded) => Event::Responded {
            response: responded.as_ref().ok().map(|response| json!(response).to_string()),
            error: responded.err().map(ToleError::from),
        },
        _ => return None,
    })
}

fn event(event: core::Event) -> Option<Event> {
    Some(match event {
        core::Event::Steered { text, .. } => Event::Steered { text },
        core::Event::BackgroundEnded { text, .. } => Event::Note { text },
        core::Event::Approval(approval) => Event::Decision {
            call: approval.call.to_string(),
            decision: approval.decision.to_string(),
            decided_by: approval.decided_by.to_string(),
        },
        core::Event::ToolProgress { call, text, .. } => {
            Event::ToolProgress { call: call.to_string(), text }
        }
        core::Event::Accepted => Event::Accepted,
        core::Event::Text { text } => Event::Text { text },
        core::Event::Reasoning { text } => Event::Reasoning { text },
        core::Event::Retrying { cause, .. } => Event::Retrying { cause },
        core::Event::Warning { text } => Event::Warning { text },
        core::Event::ToolStarted { call, tool, title, .. } => {
            Event::ToolStarted { call: call.to_string(), tool, title }
        }
        core::Event::ToolFinished(report) => Event::ToolFinished {
            call: report.call.to_string(),
            tool: report.tool,
            status: report.status.to_string(),
            output: report.output,
            exit_code: report.exit_code,
            diff: report.details.and_then(|details| details["diff"].as_str().map(str::to_owned)),
            files: report.changes.into_iter().map(|change| change.path).collect(),
        },
        _ => return None,
    })
}

impl From<SessionInfo> for SessionSummary {
    fn from(info: SessionInfo) -> Self {
        let SessionInfo { id, name, title, store, state, updated_at, .. } = info;
        Self { id: id.to_string(), name, title, store, state: state.to_string(), updated_at }
    }
}

impl From<Entry> for LogEntry {
    fn from(entry: Entry) -> Self {
        Self {
            seq: entry.seq,
            id: entry.id.to_string(),
            parent: entry.parent.map(|id| id.to_string()),
            at: entry.at,
            kind: entry.kind,
            payload: entry.payload.as_str().to_owned(),
            hash: entry.hash.to_string(),
        }
    }
}

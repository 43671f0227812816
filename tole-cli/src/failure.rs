//! How a command ends: its exit code and, if it failed, the cause and the next step.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use serde_json::{Map, Value};
use tole_core::{Error, ProviderError, StorageError};
use tole_terminal::{Style, safe};

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// A call was denied because nobody could be asked.
    Unattended = 3,
    /// A flow waits for a signal.
    Waiting = 4,
    Interrupted = 130,
}

pub(crate) type Result<T = Exit> = std::result::Result<T, Failure>;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
    pub(crate) hints: Vec<String>,
    /// What `--json` prints beside `error`.
    fields: Box<Map<String, Value>>,
}

impl Failure {
    pub(crate) fn new(message: impl Display) -> Self {
        let message = message.to_string();
        Self { exit: Exit::Failed, message, hints: Vec::new(), fields: Box::default() }
    }

    /// Wrong usage or settings.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self { exit: Exit::Usage, ..Self::new(message) }
    }

    /// Adds a next step.
    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        self.hints(Some(hint.into()))
    }

    pub(crate) fn hints(mut self, hints: impl IntoIterator<Item = String>) -> Self {
        self.hints.extend(hints);
        self
    }

    /// Gives the `--json` report those fields of the object `fields` that it lacks.
    pub(crate) fn with_json(mut self, fields: Value) -> Self {
        for (key, value) in fields.as_object().into_iter().flatten() {
            self.fields.entry(key).or_insert_with(|| value.clone());
        }
        self
    }

    /// Tells the person, and with `json` the script too.
    pub(crate) fn report(mut self, json: bool) -> Exit {
        if self.exit == Exit::Done {
            return self.exit;
        }
        let style = Style::stderr();
        let mut text = format!("{} {}\n", style.red("error:"), safe(&self.message));
        for hint in &self.hints {
            text += &format!("{} {}\n", style.cyan("hint:"), safe(hint));
        }
        let _ = io::stderr().write_all(text.as_bytes());
        if json {
            self.fields.insert("error".into(), self.message.into());
            let _ = output::json(&self.fields);
        }
        self.exit
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The reader has all that it wants, as with `| head`.
            ErrorKind::BrokenPipe => Self { exit: Exit::Done, ..Self::new(error) },
            kind => Self::new(error).hints(io_hint(kind).map(str::to_owned)),
        }
    }
}

fn io_hint(kind: ErrorKind) -> Option<&'static str> {
    Some(match kind {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
            "free some space and try again; nothing that was acknowledged is lost"
        }
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::NotADirectory => {
            "make that folder writable, or set TOLE_HOME to one that is"
        }
        _ => return None,
    })
}

impl From<StorageError> for Failure {
    fn from(error: StorageError) -> Self {
        let hint = match &error {
            StorageError::NotFound(_) => "`tole sessions` lists the sessions that there are",
            StorageError::NameTaken(_) => "choose another name, or `tole rename` that session",
            StorageError::InUse(_) => {
                "wait for that process to finish; `tole log SESSION --follow` shows what it does"
            }
            StorageError::Damaged { .. } | StorageError::MissingBlob(_) => {
                "`tole salvage SESSION` copies what is sound into a new session, and leaves this \
                 one as it is"
            }
            StorageError::TooNew { .. } => "upgrade tole; nothing was changed",
            StorageError::Foreign { .. } => {
                "move it away, or set TOLE_HOME to another folder; it was not changed"
            }
            StorageError::Io { cause, .. } => io_hint(cause.kind())
                .unwrap_or("mend that, then try again; `tole doctor` checks the stores"),
            _ => "run the command again",
        };
        Self::new(&error).hint(hint)
    }
}

impl From<ProviderError> for Failure {
    fn from(error: ProviderError) -> Self {
        let hint = match &error {
            ProviderError::Cancelled => {
                return Self { exit: Exit::Interrupted, ..Self::new(error) };
            }
            ProviderError::Unreachable(_) => "check that the server runs, and TOLE_BASE_URL",
            ProviderError::Unauthorized(_) => {
                "check the key in TOLE_API_KEY; `tole doctor` shows where it comes from"
            }
            ProviderError::NotFound(_) => {
                "check TOLE_MODEL and TOLE_BASE_URL; `tole doctor` lists the server's models"
            }
            ProviderError::Quota(_) => {
                "check the account's credit and limits, or use another --model"
            }
            ProviderError::Overflow { .. } => WINDOW_HINT,
            ProviderError::Unavailable(_) => "try again in a while",
            _ => "`tole doctor` checks the model and its settings",
        };
        Self::new(&error).hint(hint)
    }
}

const WINDOW_HINT: &str =
    "send a shorter message, or set TOLE_CONTEXT_WINDOW to the model's real window in tokens";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let failure = Self::new(&error);
        match error {
            Error::Storage(error) => error.into(),
            Error::Provider(error) => error.into(),
            Error::Ambiguous { matches, .. } => {
                let ids: Vec<_> = matches.iter().take(5).map(ToString::to_string).collect();
                Self::usage(failure.message)
                    .hint(format!("give more of the id: {}", ids.join(", ")))
            }
            Error::InvalidName => Self::usage(failure.message),
            Error::TooLarge { .. } => Self::usage(failure.message)
                .hint("save it as a file, which the model reads in pages"),
            Error::MessageExceedsWindow { .. } => failure.hint(WINDOW_HINT),
            Error::StepLimit(_) => failure.hint("`max_steps` in config.toml sets this limit"),
            Error::TokenLimit(_) => {
                failure.hint("`max_turn_tokens` in config.toml sets this limit")
            }
            Error::BadSummary => failure.hint("raise `max_tokens`, or use another --model"),
            _ => failure,
        }
    }
}

impl From<tole::Error> for Failure {
    fn from(error: tole::Error) -> Self {
        match error {
            tole::Error::Session(error) => error.into(),
            tole::Error::Audit(error) => error.into(),
            tole::Error::Sessions(error) => error.into(),
            error => Self::new(error),
        }
    }
}

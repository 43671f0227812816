//! How a command ends: its exit code and, if it failed, the cause and the next step.

use std::{
    fmt::Display,
    io::{self, ErrorKind, Write},
};

use serde_json::{Map, Value};
use tole_terminal::{Style, safe};

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// Something needs a person, and nobody could be asked.
    Unattended = 3,
    /// A flow waits for a signal.
    Waiting = 4,
    Interrupted = 130,
}

pub(crate) type Result<T = Exit> = std::result::Result<T, CliError>;

#[derive(Debug)]
pub(crate) struct CliError {
    pub(crate) exit: Exit,
    pub(crate) message: String,
    pub(crate) hints: Vec<String>,
    /// What `--json` prints beside `error`.
    fields: Box<Map<String, Value>>,
}

impl CliError {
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

    pub(crate) fn with_exit(self, exit: Exit) -> Self {
        Self { exit, ..self }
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

impl From<io::Error> for CliError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            // The reader has all that it wants, as with `| head`.
            ErrorKind::BrokenPipe => Self { exit: Exit::Done, ..Self::new(error) },
            kind => Self::new(error).hints(io_hint(kind).map(str::to_owned)),
        }
    }
}

pub(crate) fn io_hint(kind: ErrorKind) -> Option<&'static str> {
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

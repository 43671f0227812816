//! What an import tells its caller.

use std::{collections::BTreeMap, fmt, io};

use serde::{Deserialize, Serialize};
use tole_core::{Secrets, SessionId, StorageError, text::headline};

/// Reasons partly come from the file, so there must be an end to them.
const REASONS_MAX: usize = 40;

/// A kind of file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Format {
    /// tole's own lossless export.
    Tole,
    /// An array of OpenAI chat messages, or an object with one under `messages`.
    OpenAi,
    /// A session of pi.
    Pi,
    /// A session of Claude Code.
    #[serde(rename = "claude-code")]
    ClaudeCode,
    /// A rollout of Codex.
    Codex,
    /// The `conversations.json` of a ChatGPT export.
    ChatGpt,
    /// The `conversations.json` of a Claude.ai export.
    #[serde(rename = "claude-ai")]
    ClaudeAi,
    /// A session of Gemini CLI.
    Gemini,
    /// What `opencode export` prints.
    Opencode,
    /// What `llm logs --json` prints.
    Llm,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How far an import has come. Most files are read twice, and both counts allow for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// The bytes read so far.
    pub done_bytes: u64,
    /// The bytes to read in all.
    pub total_bytes: u64,
}

/// What came of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// What the file was.
    pub format: Format,
    /// Its conversations, in its order. There is at least one.
    pub sessions: Vec<Imported>,
    /// What was left out, and how many of each.
    pub skipped: BTreeMap<String, u64>,
    /// The part of `skipped` that belongs to a conversation, or may. The import is complete only
    /// if this is empty. It is also filled for a session that was there already.
    #[serde(default)]
    pub lost: BTreeMap<String, u64>,
}

/// One conversation of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// Its session.
    pub id: SessionId,
    /// The session's name.
    pub name: Option<String>,
    /// The session's title.
    pub title: Option<String>,
    /// The kind of store that holds it.
    pub store: String,
    /// How many entries were written.
    pub entries: u64,
    /// False if the session was there already, and so nothing was written.
    pub is_new: bool,
}

/// Why an import stopped. The session that it was writing does not exist.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error("cannot read the file: {0}")]
    Read(#[from] io::Error),
    /// The file is none of the [`Format`]s.
    #[error(
        "the file is not an export of tole, ChatGPT, Claude.ai, opencode or llm, a list of OpenAI \
         messages, or a session of pi, Claude Code, Codex or Gemini CLI"
    )]
    UnknownFormat,
    /// It is a store's own file, which lacks the session's attachments or is no JSON.
    #[error("the file is {0}; import what {1} prints")]
    NotExported(&'static str, &'static str),
    /// The file holds the records of a log, but not one to a line.
    #[error(
        "the file holds {0} records, but not one on each line; `jq -c '[.] | flatten[]' FILE` \
         writes them so"
    )]
    NotLines(Format),
    /// The file is a ZIP archive, as a ChatGPT export is.
    #[error("the file is a ZIP archive; unpack it and import its conversations.json")]
    Archive,
    /// The file should be one JSON document, and is not.
    #[error("the file is not valid JSON: {0}")]
    Json(serde_json::Error),
    /// The file, or a line of it, is not text.
    #[error("{place} cannot be read: {cause}; save the file as UTF-8")]
    #[non_exhaustive]
    Encoding {
        /// A line, or the file.
        place: String,
        /// What is wrong with its bytes.
        cause: tole_os::TextError,
    },
    /// A line, or an element of a JSON array, is longer than the limit.
    #[error("{place} is longer than the limit of {} MiB", bytes_max >> 20)]
    #[non_exhaustive]
    TooLong {
        /// A line, or a record.
        place: String,
        /// The limit.
        bytes_max: u64,
    },
    /// The file holds no message.
    #[error("the file holds no message to import{}", list(skipped))]
    Empty {
        /// What it holds instead.
        skipped: BTreeMap<String, u64>,
    },
    /// tole's own export is taken whole or not at all.
    #[error("the export cannot be imported, at line {line}: {cause}")]
    BadExport {
        /// Counted from 1.
        line: u64,
        /// What is wrong there.
        cause: String,
    },
    /// The store failed, or the name cannot be used.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
}

impl From<StorageError> for Error {
    fn from(error: StorageError) -> Self {
        Self::Session(error.into())
    }
}

fn list(skipped: &BTreeMap<String, u64>) -> String {
    skipped.iter().map(|(what, count)| format!("; skipped {what}: {count}")).collect()
}

/// A tally of what was left out.
#[derive(Default)]
pub(crate) struct Skipped {
    pub(crate) all: BTreeMap<String, u64>,
    pub(crate) lost: BTreeMap<String, u64>,
    secrets: Secrets,
}

impl Skipped {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self { secrets, ..Self::default() }
    }

    /// Counts something that is left out on purpose.
    pub(crate) fn add(&mut self, what: &str) {
        match self.all.get_mut(what) {
            Some(count) => *count += 1,
            None => drop(self.all.insert(what.to_owned(), 1)),
        }
    }

    /// Counts a part of a conversation that cannot be kept.
    pub(crate) fn lose(&mut self, what: &str) {
        self.add(what);
        *self.lost.entry(what.to_owned()).or_default() += 1;
    }

    /// Counts one of the `things` that the file calls `kind`.
    pub(crate) fn add_kind(&mut self, kind: &str, things: &str) {
        let what =
            format!("`{}` {things}", headline(&self.secrets.redact(kind), 40).escape_debug());
        let has_room = self.all.len() < REASONS_MAX || self.all.contains_key(&what);
        self.add(&if has_room && !kind.is_empty() { what } else { format!("unknown {things}") });
    }
}

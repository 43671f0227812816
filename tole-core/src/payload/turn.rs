//! What frames a turn: its context, its summaries and its end.

use serde::{Deserialize, Serialize};

use super::message::Usage;
use crate::{
    EntryId, ToolSpec,
    words::{is_default, words},
};

/// Older turns, folded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The summary.
    pub text: String,
    /// The oldest entry that is still sent whole. With `None`, only later entries are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keep_from: Option<EntryId>,
    /// The person's latest message, word for word, if it was folded too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<String>,
    /// The person's earlier messages that stay word for word, oldest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub messages: Vec<String>,
    /// The instructions that were in use, such as skills.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: Vec<Pinned>,
    /// What this summary, and those that it takes in, did not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unread: Unread,
    /// The model that wrote it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: String,
    /// What writing it took.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Option<Usage>,
}

/// Instructions that outlast a summary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pinned {
    /// Their name.
    pub name: String,
    /// Their text, or `None` if the window had no room for it.
    pub text: Option<String>,
}

/// What left the window without having been read by a summary request. It is still in the record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Unread {
    /// Messages, replies and results that were left out.
    pub messages: u64,
    /// Calls and results of which only the start and the end were read.
    pub clipped: u64,
    /// Images, which a summary request is not sent.
    pub images: u64,
}

impl Unread {
    /// The counts in words, or `None` if everything was read.
    pub fn describe(&self) -> Option<String> {
        let counts = [
            (self.messages, "", "older message"),
            (self.clipped, "the middle of ", "long tool output"),
            (self.images, "", "image"),
        ];
        let parts: Vec<_> = counts
            .into_iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, before, noun)| {
                format!("{before}{count} {noun}{}", if count == 1 { "" } else { "s" })
            })
            .collect();
        (!parts.is_empty()).then(|| parts.join(" and "))
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.messages = self.messages.saturating_add(other.messages);
        self.clipped = self.clipped.saturating_add(other.clipped);
        self.images = self.images.saturating_add(other.images);
    }
}

words! {
    /// How a turn ended.
    #[derive(Default)]
    Outcome {
        /// With an answer.
        #[default]
        Done = "done",
        /// With an error, or at a limit. It can be resumed.
        Failed = "failed",
        /// The person stopped it, or sent a new message instead.
        Cancelled = "cancelled",
    }
}

/// The end of a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TurnEnd {
    /// How it ended.
    pub outcome: Outcome,
    /// Why, unless it was done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<String>,
    /// The message that was too large for the model. It is left out of later requests.
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused: Option<EntryId>,
    /// A call's outcome is unknown, and whoever sent the turn was not there to be told.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreported: bool,
}

impl TurnEnd {
    pub(crate) fn new(outcome: Outcome, cause: Option<String>) -> Self {
        Self { outcome, cause, refused: None, unreported: false }
    }
}

/// The system prompt and the tools.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Context {
    /// The system prompt.
    pub system: String,
    /// The tools on offer.
    pub tools: Vec<ToolSpec>,
}

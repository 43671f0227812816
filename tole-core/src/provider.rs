//! The model, as the session sees it.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{CallId, Cancel, Reply, ToolSpec, Usage};

/// Asks a model for its next reply.
pub trait Provider: Send + Sync {
    /// The model's name.
    fn model(&self) -> &str;

    /// Gets one whole reply, retrying passing failures, and reports progress as it arrives.
    /// Returns [`ProviderError::Cancelled`] promptly once `cancel` fires.
    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError>;

    /// Asks the server for the model's window in tokens. A session does so once, when its
    /// conversation has grown long enough for the answer to matter.
    fn context_window(&self, _cancel: &Cancel) -> Option<u64> {
        None
    }
}

impl<P: Provider + ?Sized> Provider for Arc<P> {
    fn model(&self) -> &str {
        (**self).model()
    }

    fn complete(
        &self,
        request: &Request<'_>,
        on_delta: &mut dyn FnMut(Delta<'_>),
        cancel: &Cancel,
    ) -> Result<Reply, ProviderError> {
        (**self).complete(request, on_delta, cancel)
    }

    fn context_window(&self, cancel: &Cancel) -> Option<u64> {
        (**self).context_window(cancel)
    }
}

/// What a model is asked.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Request<'a> {
    /// The system prompt. It may be empty.
    pub system: &'a str,
    /// The conversation. Each call is followed by exactly one result, but roles need not
    /// alternate and a reply may be empty: a provider adapts the order to its wire.
    pub messages: &'a [Message],
    /// The tools on offer.
    pub tools: &'a [ToolSpec],
    /// The name and the JSON Schema of the value that the reply's text must be.
    pub response_schema: Option<(&'a str, &'a Value)>,
    /// Overrides the provider's temperature.
    pub temperature: Option<f64>,
}

impl<'a> Request<'a> {
    /// A request without tools.
    pub fn new(system: &'a str, messages: &'a [Message]) -> Self {
        Self { system, messages, ..Self::default() }
    }
}

/// One part of a conversation, as a model is sent it. The roles are fixed, because a provider must
/// know them all.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    /// From the person, or from tole on their side of the conversation.
    #[non_exhaustive]
    User {
        /// The words, with any attached text.
        text: String,
        /// Attached images.
        images: Vec<Image>,
    },
    /// From the model.
    Assistant(Box<Reply>),
    /// The result of a call in the last reply.
    #[non_exhaustive]
    Tool {
        /// The call.
        call: CallId,
        /// Its output.
        text: String,
    },
}

impl Message {
    /// A message of text alone, from the person.
    pub fn user(text: impl Into<String>) -> Self {
        Self::with_images(text, Vec::new())
    }

    /// A message with images, from the person.
    pub fn with_images(text: impl Into<String>, images: Vec<Image>) -> Self {
        Self::User { text: text.into(), images }
    }

    /// The result of a call.
    pub fn result(call: CallId, text: impl Into<String>) -> Self {
        Self::Tool { call, text: text.into() }
    }

    /// Its words.
    pub fn text(&self) -> &str {
        match self {
            Self::User { text, .. } | Self::Tool { text, .. } => text,
            Self::Assistant(reply) => &reply.text,
        }
    }
}

impl From<Reply> for Message {
    fn from(reply: Reply) -> Self {
        Self::Assistant(Box::new(reply))
    }
}

/// An attached image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Image {
    /// Such as `image/png`.
    pub media_type: String,
    /// The file.
    pub bytes: Vec<u8>,
}

impl Image {
    /// An image of this type.
    pub fn new(media_type: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self { media_type: media_type.into(), bytes: bytes.into() }
    }
}

/// Progress of one reply.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// The next piece of text.
    Text(&'a str),
    /// The next piece of thinking.
    Reasoning(&'a str),
    /// The attempt failed, its pieces are void, and another follows.
    Retry {
        /// What went wrong.
        cause: &'a str,
        /// How long until the next attempt.
        wait: Duration,
    },
    /// Something about the server that the person should know.
    Warning(&'a str),
    /// The server billed this for an attempt that gave no reply.
    Spent(&'a Usage),
    /// The server stays down, its pieces are void, and another profile's model is asked.
    FellBack {
        /// That profile.
        profile: &'a str,
        /// What went wrong.
        cause: &'a str,
    },
}

/// Why a model gave no reply. No message holds a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// The turn was cancelled.
    #[error("the request was cancelled")]
    Cancelled,
    /// The server cannot be reached, or its certificate is not trusted.
    #[error("{0}")]
    Unreachable(String),
    /// The server wants a key, or another one.
    #[error("{0}")]
    Unauthorized(String),
    /// The server has no such model, or no such path.
    #[error("{0}")]
    NotFound(String),
    /// The account is out of money, or must wait longer than is worth staying for.
    #[error("{0}")]
    Quota(String),
    /// The user's own limit for the day, or for a scheduled run, is reached. Nothing was sent.
    #[error("{0}")]
    DailyLimit(String),
    /// The request is larger than the model's window.
    #[error("{message}")]
    Overflow {
        /// What the server said.
        message: String,
        /// The window, if the server named it.
        window_tokens: Option<u64>,
    },
    /// The request has more bytes than the server takes. That says nothing about the window.
    #[error("{message}")]
    TooLarge {
        /// What the server said.
        message: String,
    },
    /// An image is too large or not valid, or there are too many.
    #[error("{message}")]
    ImageRefused {
        /// What the server said.
        message: String,
    },
    /// The server refuses this request, and would again.
    #[error("{0}")]
    Rejected(String),
    /// Every attempt failed in a way that may pass.
    #[error("{0}")]
    Unavailable(String),
}

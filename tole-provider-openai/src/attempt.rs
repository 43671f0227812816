//! How an attempt can fail, and whether another is worth making.

use std::time::Duration;

use tole_core::ProviderError;
use ureq::http::response::Parts;

use crate::connection::TransportError;

pub(crate) enum AttemptError {
    Transport(TransportError),
    /// The server sent an error: with an HTTP status, or without a head, in place of a chunk.
    Refused {
        head: Option<Box<Parts>>,
        body: Vec<u8>,
    },
    /// A success whose body is something else than was asked for.
    Foreign(Vec<u8>),
    /// An event that is not JSON.
    Garbled(Vec<u8>),
    /// The stream ended before the reply did.
    Unfinished,
    TooLarge,
    /// The stream goes on and on, and adds nothing to the reply.
    Endless,
    /// The server ended the reply with this finish reason, which says that it is not whole.
    Aborted(String),
    /// The reply ended as usual, with no text and no call.
    Empty,
}

impl From<TransportError> for AttemptError {
    fn from(error: TransportError) -> Self {
        Self::Transport(error)
    }
}

/// Whether and when to try again after an [`AttemptError`].
pub(crate) struct RetryDecision {
    /// What the caller gets if this attempt is the last.
    pub(crate) error: ProviderError,
    /// The most retries that such a failure deserves.
    pub(crate) retries_max: u32,
    /// How long the server asked to wait.
    pub(crate) wait: Option<Duration>,
    /// The server's words in lower case, if it objects to something in the request.
    pub(crate) objection: String,
}

impl RetryDecision {
    pub(crate) fn permanent(error: ProviderError) -> Self {
        Self::retry(0, error)
    }

    pub(crate) fn retry(retries_max: u32, error: ProviderError) -> Self {
        Self { error, retries_max, wait: None, objection: String::new() }
    }

    pub(crate) fn transient(cause: String) -> Self {
        Self::retry(u32::MAX, ProviderError::Unavailable(cause))
    }
}

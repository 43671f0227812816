//! Why a request got no reply, and whether the tool may have run.

use tole_core::{
    Secrets,
    text::{clip, headline},
};

const CAUSE_BYTES_MAX: usize = 2000;

/// Why there is no [`McpReply`](crate::McpReply). Only after [`CutOff`](Self::CutOff) may the tool
/// have run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum McpError {
    /// The server's settings cannot work.
    #[error("its settings are wrong: {0}")]
    Settings(String),
    /// No connection came about, so the request was not sent.
    #[error("it cannot be reached: {0}")]
    Unreachable(String),
    /// The server answered HTTP 401, or wants a wider scope: it needs a sign-in, or another token.
    #[error("it wants a sign-in or a valid token: {0}")]
    Unauthorized(String),
    /// The server answered HTTP 429.
    #[error("it limits the rate of requests: {0}")]
    RateLimited(String),
    /// The server goes on only with a person's input, and nobody follows this call.
    #[error("{0}")]
    NeedsInput(String),
    /// The server turned the request away before it began the work.
    #[error("it refused: {0}")]
    Refused(String),
    /// The request was sent, and its outcome is unknown: time ran out, it was cancelled, the server
    /// was lost, or it gave an error that may have come after the work.
    #[error("the call did not finish: {0}")]
    CutOff(String),
}

impl McpError {
    /// The same error, with its cause redacted and only then shortened.
    pub(super) fn redacted(mut self, secrets: &Secrets) -> Self {
        let (Self::Settings(cause)
        | Self::Unreachable(cause)
        | Self::Unauthorized(cause)
        | Self::RateLimited(cause)
        | Self::NeedsInput(cause)
        | Self::Refused(cause)
        | Self::CutOff(cause)) = &mut self;
        *cause = headline(&clip(&secrets.redact(cause), CAUSE_BYTES_MAX), 2 * CAUSE_BYTES_MAX);
        self
    }
}

use crate::{Finish, InvalidTransition, ProviderError, Question, SessionId, StorageError};

/// Why a session could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store failed. Nothing runs until the session is opened anew.
    #[error(transparent)]
    Storage(#[from] StorageError),
    /// The model could not be asked. The turn ended as failed, and can be resumed.
    #[error(transparent)]
    Provider(#[from] ProviderError),
    /// The entry does not fit the session's state. Nothing was written.
    #[error(transparent)]
    InvalidTransition(#[from] InvalidTransition),
    /// The session was built without a provider.
    #[error("the session has no model to ask")]
    NoProvider,
    /// Several sessions fit.
    #[error("`{wanted}` fits {} sessions", matches.len())]
    Ambiguous {
        /// What was looked for.
        wanted: String,
        /// The sessions that fit.
        matches: Vec<SessionId>,
    },
    /// The name cannot be used.
    #[error("a session's name needs 1 to 200 characters, on one line, and cannot be a UUID")]
    InvalidName,
    /// An input is past its limit. Nothing was written.
    #[error("the {what} has {bytes} bytes, and the limit is {bytes_max}")]
    TooLarge {
        /// What it is.
        what: &'static str,
        /// Its size.
        bytes: usize,
        /// The limit.
        bytes_max: usize,
    },
    /// The entry could not be read back: it nests too deeply, say. Nothing was written.
    #[error("an entry of kind `{kind}` cannot be recorded: {cause}")]
    Unrecordable {
        /// Its kind.
        kind: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The message does not fit the model's window even with all history folded.
    #[error(
        "the message and the instructions take about {tokens} tokens, which is too many for the \
         model's window of {window_tokens}"
    )]
    MessageExceedsWindow {
        /// An estimate of what the request needs.
        tokens: u64,
        /// The window.
        window_tokens: u64,
    },
    /// The model's summary was empty or truncated. The earlier context stays in force.
    #[error("the model gave no usable summary of the conversation")]
    BadSummary,
    /// The model's last reply had no words. The turn can be resumed.
    #[error("the model gave an empty answer{}", match .0 {
        Finish::Truncated => ": it reached its output limit before it said anything",
        Finish::Refused => ": it refused",
        Finish::Complete => "",
    })]
    EmptyAnswer(Finish),
    /// The answer did not fit the turn's schema, even after a repair. The turn can be resumed.
    #[error("the answer does not fit the schema: {0}")]
    AnswerDoesNotFit(String),
    /// The approver left a question open. Resuming asks it again.
    #[error("a call to {} waits for a person's approval", .0.tool)]
    Parked(Box<Question>),
    /// An entry to be copied as it is holds a known secret. Nothing was written.
    #[error("an entry holds a known secret")]
    HoldsSecret,
    /// The turn reached [`Limits::steps_max`](crate::Limits::steps_max). It can be resumed.
    #[error("the turn stopped at its limit of {0} steps")]
    StepLimit(u32),
    /// The turn reached [`Limits::tokens_max`](crate::Limits::tokens_max). It can be resumed.
    #[error("the turn stopped at its limit of {0} tokens")]
    TokenLimit(u64),
    /// The model kept repeating one failing call. The turn can be resumed.
    #[error("the turn stopped because the model kept repeating a failing call to `{0}`")]
    Stuck(String),
    /// There is no message to answer again.
    #[error("the session has no message to answer again")]
    NothingToRetry,
    /// The session was settled while an [`OpenCall`](crate::OpenCall) ran.
    #[error("the call was closed as unknown while it ran, so its result cannot be recorded")]
    CallClosed,
    /// Only the session itself writes this kind of entry.
    #[error("only the session itself can record this `{0}` entry")]
    Reserved(String),
}

impl Error {
    pub(crate) fn check_size(
        what: &'static str,
        bytes: usize,
        bytes_max: usize,
    ) -> Result<(), Self> {
        if bytes > bytes_max { Err(Self::TooLarge { what, bytes, bytes_max }) } else { Ok(()) }
    }
}

//! How an attempt can fail, and whether another is worth making.

use std::{io::ErrorKind, time::Duration};

use tole_core::ProviderError;
use ureq::{Error, http::response::Parts};

use crate::{
    classify,
    endpoint::Endpoint,
    link::Broken,
    reply::{PARTS_MAX, REPLY_BYTES_MAX},
};

pub(crate) enum Failure {
    Broken(Broken),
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
}

impl From<Broken> for Failure {
    fn from(broken: Broken) -> Self {
        Self::Broken(broken)
    }
}

/// What to make of a failure.
pub(crate) struct Verdict {
    /// What the caller gets if this attempt is the last.
    pub(crate) error: ProviderError,
    /// The most retries that such a failure deserves.
    pub(crate) retries_max: u32,
    /// How long the server asked to be left alone.
    pub(crate) wait: Option<Duration>,
    /// The server's words in lower case, if it objects to something in the request.
    pub(crate) objection: String,
}

impl Verdict {
    pub(crate) fn last(error: ProviderError) -> Self {
        Self::retry(0, error)
    }

    pub(crate) fn retry(retries_max: u32, error: ProviderError) -> Self {
        Self { error, retries_max, wait: None, objection: String::new() }
    }

    pub(crate) fn passing(cause: String) -> Self {
        Self::retry(u32::MAX, ProviderError::Unavailable(cause))
    }
}

impl Failure {
    /// `leaf` is the path that was tried, below the base URL.
    pub(crate) fn judge(self, endpoint: &Endpoint, leaf: &str) -> Verdict {
        let server = &endpoint.shown;
        let quote = |bytes: &[u8]| endpoint.quote(&String::from_utf8_lossy(bytes));
        match self {
            Self::Broken(Broken::Cancelled) => Verdict::last(ProviderError::Cancelled),
            // Each such attempt takes minutes.
            Self::Broken(Broken::Silent(time)) => Verdict::retry(
                1,
                ProviderError::Unavailable(format!("{server} sent no answer for {time:?}")),
            ),
            Self::Broken(Broken::Http(error)) => judge_transport(&error, endpoint),
            Self::Refused { head, body } => classify::judge(head.as_deref(), &body, endpoint, leaf),
            Self::Foreign(body) => Verdict::last(ProviderError::NotFound(format!(
                "{server}{leaf} did not answer as a model's server does{}: {}",
                classify::path_hint(endpoint),
                quote(&body)
            ))),
            Self::Garbled(data) => Verdict::passing(format!(
                "{server} sent an event that is not JSON: {}",
                quote(&data)
            )),
            Self::Unfinished => {
                Verdict::passing(format!("{server} ended its stream before the reply was complete"))
            }
            Self::TooLarge => Verdict::last(ProviderError::Rejected(format!(
                "the reply from {server} is too large: the limit is {} MiB and {PARTS_MAX} calls",
                REPLY_BYTES_MAX >> 20
            ))),
        }
    }
}

fn judge_transport(error: &Error, endpoint: &Endpoint) -> Verdict {
    let route = endpoint.route();
    let cause = endpoint.quote(error.to_string().trim_start_matches("io: "));
    let unreachable =
        |hint| ProviderError::Unreachable(format!("cannot reach {route}: {cause}{hint}"));
    let was_connected = |kind| {
        use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
        matches!(kind, BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
    };
    match error {
        // rustls reports through `io::Error` during a handshake, so only the words tell.
        _ if cause.contains("certificate") => Verdict::last(unreachable(
            "; if a private authority signed its certificate, name its PEM file in `ca_file`",
        )),
        Error::Io(io) if was_connected(io.kind()) => {
            Verdict::passing(format!("the connection to {route} broke: {cause}"))
        }
        Error::Protocol(_) => Verdict::passing(format!("{route} sent broken HTTP: {cause}")),
        // A server that is not there is seldom there a moment later, and someone is waiting.
        _ => Verdict::retry(1, unreachable("")),
    }
}

//! Failed attempts, and which of them are worth another.

use std::time::Duration;

use tole_core::ProviderError;

use crate::pipeline::{Backoff, Retry};

const WAIT_MAX: Duration = Duration::from_secs(300);

/// The format's words for `retry_on`, and the exception classes that each covers.
const CAUSES: [(&str, &[&str]); 5] = [
    (
        "network",
        &["ConnectionError", "gaierror", "URLError", "TransportError", "APIConnectionError"],
    ),
    ("timeout", &["TimeoutError", "Timeout", "TimeoutException", "APITimeoutError"]),
    ("rate_limit", &["RateLimitError", "429"]),
    ("server_error", &["InternalServerError", "5xx"]),
    ("validation", &["ValidationError"]),
];
const BUILT_IN: &str = "ArithmeticError AssertionError AttributeError BrokenPipeError \
    ConnectionAbortedError ConnectionError ConnectionRefusedError ConnectionResetError EOFError \
    Exception FileExistsError FileNotFoundError ImportError IndexError KeyError LookupError \
    NotImplementedError OSError PermissionError RuntimeError TimeoutError TypeError UnicodeError \
    ValueError ZeroDivisionError";

pub(crate) fn is_known_cause(name: &str) -> bool {
    CAUSES.iter().any(|(word, _)| *word == name) || BUILT_IN.split(' ').any(|class| class == name)
}

/// Why an attempt gave no output.
#[derive(Clone, Debug)]
pub(crate) struct AttemptError {
    pub(crate) message: String,
    /// The exception's classes, or those that stand for what tole saw.
    pub(crate) classes: Vec<String>,
    pub(crate) retryability: Retryability,
    /// A server or a model could not be reached or would not let tole in. A loop's model can do
    /// nothing about that, so it is not told, and the loop fails.
    pub(crate) is_outage: bool,
    /// The MCP server that goes on only after a sign-in.
    pub(crate) sign_in: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retryability {
    /// The work itself said that it failed, or it never began.
    Retryable,
    /// It began and gave no answer, so whatever it does may have been done.
    OutcomeUnknown,
    /// Another attempt would end the same way.
    Permanent,
}

impl AttemptError {
    pub(crate) fn new(
        message: impl Into<String>,
        classes: &[&str],
        retryability: Retryability,
    ) -> Self {
        let classes = classes.iter().map(|class| class.to_string()).collect();
        Self { message: message.into(), classes, retryability, is_outage: false, sign_in: None }
    }

    pub(crate) fn outage(self) -> Self {
        Self { is_outage: true, ..self }
    }

    pub(crate) fn unknown(message: impl Into<String>) -> Self {
        Self::new(message, &[], Retryability::OutcomeUnknown)
    }

    pub(crate) fn permanent(message: impl Into<String>) -> Self {
        Self::new(message, &[], Retryability::Permanent)
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(message, &["ValidationError"], Retryability::Retryable)
    }

    pub(crate) fn timed_out(timeout: Duration) -> Self {
        Self::new(
            format!("it timed out after {timeout:?}"),
            &["TimeoutError"],
            Retryability::OutcomeUnknown,
        )
    }
}

impl From<ProviderError> for AttemptError {
    fn from(error: ProviderError) -> Self {
        let classes: &[_] = match error {
            ProviderError::Unreachable(_) => &["ConnectionError"],
            ProviderError::Quota(_) => &["429"],
            // The provider does not say which of these it gave up on.
            ProviderError::Unavailable(_) => &["ConnectionError", "429", "5xx"],
            _ => &[],
        };
        let is_outage = !classes.is_empty() || matches!(error, ProviderError::Unauthorized(_));
        Self { is_outage, ..Self::new(error.to_string(), classes, Retryability::Retryable) }
    }
}

impl Retry {
    /// The classes of exception that are retried, or none if all are.
    pub(crate) fn classes(&self) -> Vec<&str> {
        let mut classes = Vec::new();
        for name in &self.on {
            match CAUSES.iter().find(|(word, _)| word == name) {
                Some((_, covered)) => classes.extend(*covered),
                None if is_known_cause(name) => classes.push(name.as_str()),
                None => return Vec::new(),
            }
        }
        classes
    }

    /// How long to wait after the `failed`th failure, if there is to be another attempt.
    pub(crate) fn wait_after(&self, failed: u32, error: &AttemptError) -> Option<Duration> {
        let has = |class: &str| error.classes.iter().any(|other| other == class);
        let covers = |name: &String| match CAUSES.iter().find(|(word, _)| word == name) {
            Some((_, classes)) => classes.iter().any(|class| has(class)),
            None => has(name) || !is_known_cause(name),
        };
        let wanted = self.on.is_empty() || self.on.iter().any(covers);
        let seconds = match self.backoff {
            Backoff::Exponential => 2u32.saturating_pow(failed.saturating_sub(1)),
            Backoff::Linear => failed,
            Backoff::Constant => 1,
        };
        (wanted && failed <= self.max && error.retryability != Retryability::Permanent)
            .then(|| Duration::from_secs(seconds.into()).min(WAIT_MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(backoff: Backoff, on: &[&str], classes: &[&str]) -> Vec<u64> {
        let retry = Retry { max: 4, backoff, on: on.iter().map(|on| on.to_string()).collect() };
        let error = AttemptError::new("", classes, Retryability::Retryable);
        (1..9).map_while(|n| retry.wait_after(n, &error)).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn each_backoff_has_its_waits() {
        assert_eq!(waits(Backoff::Exponential, &[], &[]), [1, 2, 4, 8]);
        assert_eq!(waits(Backoff::Linear, &[], &[]), [1, 2, 3, 4]);
        assert_eq!(waits(Backoff::Constant, &[], &[]), [1, 1, 1, 1]);
    }

    #[test]
    fn retry_on_picks_errors_and_an_unknown_name_picks_all() {
        let retried = |on, classes| !waits(Backoff::Constant, &[on], classes).is_empty();
        assert!(retried("network", &["ConnectionResetError", "ConnectionError"]));
        assert!(retried("LookupError", &["KeyError", "LookupError"]));
        assert!(retried("io_error", &["ValueError"]));
        assert!(!retried("network", &["ValueError"]));
        assert!(!retried("KeyError", &["ValueError"]));
    }
}

//! What can go wrong, with tole and with the soak itself.

use std::io;

/// Why a check did not pass.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// tole broke an invariant, in the way that the text describes.
    #[error("{0}")]
    Violation(String),
    /// The soak could not do its own work, which says nothing about tole.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// Returns a violation with this message, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Violation(format!($($message)+)));
        }
    };
}

pub(crate) use ensure;

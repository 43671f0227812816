//! Why the assistant could not do what was asked.

/// Why the assistant could not do what was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A session failed.
    #[error(transparent)]
    Session(#[from] tole_core::Error),
}

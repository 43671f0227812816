use super::kind::StoreKind;

/// Why [`Sessions`](crate::Sessions) could not do what was asked, where no store is the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SessionsError {
    /// Nothing has this name or id.
    #[error("there is no session `{wanted}`")]
    NotFound {
        /// What was looked for.
        wanted: String,
        /// A name that is close to it.
        nearest: Option<String>,
    },
    /// No session has the folder as its workspace.
    #[error("this folder has no session yet")]
    NoneInFolder,
    /// The store's Cargo feature is off.
    #[error("the {0} store needs the feature `{0}`, which this build of tole lacks")]
    NotBuilt(StoreKind),
    /// The server was chosen, but no URL was given.
    #[error("the postgres store needs a server")]
    NoServer,
    /// The server's URL cannot be used. The text never shows the password.
    #[error("{0}")]
    InvalidUrl(String),
    /// The text is not what [`Sessions::checkpoint`](crate::Sessions::checkpoint) gave.
    #[error("this is not a whole checkpoint: {0}")]
    InvalidCheckpoint(String),
}

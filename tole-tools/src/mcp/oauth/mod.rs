//! Signing in to a server with OAuth, as the protocol's authorization rules describe.

mod callback;
mod discovery;
mod endpoint;
mod login;
mod tokens;

pub use endpoint::LoginError;
pub(super) use tokens::TokenFile;

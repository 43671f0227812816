//! The assembled assistant, for any host.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod error;
pub mod sessions;

pub use error::Error;
pub use sessions::Sessions;

//! The assembled assistant, for any host.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod error;

pub use error::Error;

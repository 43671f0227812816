//! tole for hosts in other languages.
//!
//! [`api`] holds the whole surface in the plain types that flutter_rust_bridge accepts, and [`c`]
//! is the same surface as a C ABI that passes JSON. Nothing calls back into the host: a turn runs
//! on a thread of its own, and the host takes its events and answers those that ask for something.
//!
//! ```
//! use tole_ffi::api::{Config, Conversation, list_sessions};
//!
//! let folder = tempfile::tempdir()?;
//! let home = folder.path().to_string_lossy().into_owned();
//! let mut config = Config::default();
//! config.home = home.clone();
//! config.base_url = "http://localhost:8080/v1".into();
//! config.model = "my-model".into();
//! let conversation = Conversation::open(config)?;
//!
//! assert_eq!(list_sessions(home)?[0].id, conversation.id());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

pub mod api;
pub mod c;
mod config;
mod convert;

//! A [`Provider`](tole_core::Provider) for any server that speaks OpenAI's chat completions.
//!
//! [`OpenAi`] streams replies, retries transient failures, and adapts to the ways in which real
//! servers differ. It reads leniently, sends the smallest request that will do, and reshapes the
//! history only on its way out, never in the record. [`OpenAiBuilder`] holds its settings.
//!
//! ```
//! use tole_core::{MemoryStore, Session};
//! use tole_provider_openai::OpenAi;
//!
//! # let server = tole_mock::Mock::script([tole_mock::Response::text("Hello.")]);
//! # let base_url = server.url();
//! let model = OpenAi::builder(base_url, "my-model").api_key("sk-example").build()?;
//! let mut session = Session::builder().provider(model).create(&MemoryStore::new())?;
//!
//! assert_eq!(session.send("Hi")?.answer, "Hello.");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod attempt;
mod builder;
mod calls;
mod classify;
mod client;
mod connection;
mod endpoint;
mod finish;
mod history;
mod json;
mod provenance;
mod quirks;
mod reply;
mod request;
mod sse;
mod stream;
mod strict;
mod think;
mod usage;

pub use builder::{BuildError, OpenAiBuilder};
pub use client::OpenAi;

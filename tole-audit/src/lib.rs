//! Reading the record of tole's sessions, and making new sessions from it.
//!
//! Everything here works on any [`Store`](tole_core::Store), in bounded memory, and what only reads
//! also works while the session is being written.
//!
//! - [`Timeline`] walks a session, and [`Row`] words each entry for a person.
//! - [`export`] writes one as Markdown, HTML, OpenAI messages or lossless JSON lines.
//! - [`fork`], [`salvage`] and [`move_session`] copy one.
//!
//! ```
//! use tole_audit::{Row, Timeline};
//! use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
//!
//! let store = MemoryStore::new();
//! let model = ScriptedProvider::new([Reply::text("Hello.")]);
//! let mut session = Session::builder().provider(model).create(&store)?;
//! session.send("Hi")?;
//!
//! let mut labels = Vec::new();
//! Timeline::new(&store, session.id()).tail(2)?.read(|step| {
//!     labels.push(Row::of(&step).label);
//!     Ok(())
//! })?;
//! assert_eq!(labels, ["assistant", "turn done"]);
//! # Ok::<(), tole_audit::Error>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod error;
mod export;
mod fork;
mod relocate;
mod row;
mod salvage;
mod timeline;

pub use error::Error;
pub use export::{Format, export};
pub use fork::fork;
pub use relocate::move_session;
pub use row::{Block, Row, Tone};
pub use salvage::{Salvaged, salvage};
pub use timeline::{Step, Timeline};

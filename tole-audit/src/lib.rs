//! Reading the record of tole's sessions, and making new sessions from it.
//!
//! Everything here works on any [`Store`](tole_core::Store), in bounded memory, and what only reads
//! also works while the session is being written.
//!
//! - [`Timeline`] walks a session, and [`Row`] words each entry for a person.
//! - [`export`] writes one as Markdown, HTML, OpenAI messages or lossless JSON lines.
//! - [`fork`], [`salvage`] and [`move_session`] copy one, and [`remove`] erases one.
//! - With the feature `sqlite`, an `Index` gives SQL, full-text search and token totals over all
//!   sessions, and `SearchHistory` and `ReadHistory` offer them to a model.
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

mod copies;
mod error;
mod export;
mod fork;
#[cfg(feature = "sqlite")]
mod index;
mod listing;
mod partial;
mod period;
mod price;
mod relocate;
mod removal;
mod row;
mod salvage;
mod timeline;

pub use copies::{StaleCopy, current_copy, stale_copies};
pub use error::Error;
pub use export::{Format, export};
pub use fork::fork;
#[cfg(feature = "sqlite")]
pub use index::{
    Blame, Hit, Index, IndexEvent, Overview, Query, ReadHistory, SearchHistory, Sql, UsageBy,
    UsageRow, csv_line,
};
pub use listing::{Listing, list};
pub use partial::Partial;
pub use period::Period;
pub use price::Price;
pub use relocate::move_session;
pub use removal::{READ_TOOL, SEARCH_TOOL, relatives, remove};
pub use row::{Block, Row, Tone};
pub use salvage::{Salvaged, salvage};
pub use timeline::{Step, Timeline};

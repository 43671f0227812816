//! Conversations with a model that survive any crash, behind an approval gate.
//!
//! A [`Session`] drives one conversation. It is given a [`Provider`] (the model), [`Tool`]s, an
//! [`Approver`] (the person) and a [`Store`], and does no I/O of its own. Whatever happens is
//! committed to the session's record as an [`Entry`] before it is acted on.
//!
//! ```
//! use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
//!
//! let store = MemoryStore::new();
//! let model = ScriptedProvider::new([Reply::text("Hello.")]);
//! let mut session = Session::builder().provider(model).create(&store)?;
//!
//! assert_eq!(session.send("Hi")?.answer, "Hello.");
//! assert!(tole_core::verify(&store, session.id(), None)?.is_sound());
//! # Ok::<(), tole_core::Error>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod cancel;
mod clipper;
mod clock;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod error;
mod event;
mod find;
#[cfg(feature = "schema")]
mod fn_tool;
mod gate;
mod listing;
mod machine;
mod memory;
mod notice;
pub mod payload;
mod prompt;
mod provider;
mod record;
mod recordable;
#[cfg(feature = "validation")]
mod schema;
mod scribe;
mod scripted;
mod secrets;
mod session;
mod state;
mod steering;
mod store;
pub mod text;
mod tool;
mod verify;
mod window;
mod words;

pub use cancel::{Cancel, CancelGuard};
pub use clock::{Clock, SystemClock, timestamp};
pub use error::Error;
pub use event::{CallReport, Event, Turn};
pub use find::{find_session, find_session_unless_new};
#[cfg(feature = "schema")]
pub use fn_tool::FnTool;
pub use gate::{
    Answer, Approver, AskFrom, Cover, Footprint, InvalidRule, Mode, Nobody, Part, Plan, Policy,
    Preview, Question, Risk, Rule, Verdict,
};
pub use listing::{SessionInfo, Status};
pub use machine::InvalidTransition;
pub use memory::MemoryStore;
pub use payload::{Call, CallStatus, DecidedBy, Decision, Finish, Outcome, Payload, Reply, Usage};
pub use prompt::Prompt;
pub use provider::{Delta, Image, Message, Provider, ProviderError, Request};
pub use record::{
    Branch, CallId, Commit, Digest, Direction, Entries, Entry, EntryId, Head, InvalidId, Json,
    Limit, Record, Seq, SessionId, StorageError, checked_blob, checked_entry,
};
#[cfg(feature = "validation")]
pub use schema::{Schema, SchemaError};
pub use scribe::Scribe;
pub use scripted::ScriptedProvider;
pub use secrets::Secrets;
pub use session::{Limits, OpenCall, Session, SessionBuilder};
pub use state::Facts;
pub use steering::{JobNotifier, Steering};
pub use store::{Durability, Finding, Removal, Repair, Storage, Store};
pub use tool::{Output, Permit, Recovery, Tool, ToolContext, ToolError, ToolSpec};
pub use verify::{Fault, Verification, verify};

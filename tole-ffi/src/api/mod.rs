//! The surface, in plain types: strings, integers, lists, options, structs and enums.

// flutter_rust_bridge's generated module names each item by the path of its definition.
pub(crate) mod conversation;
pub(crate) mod record;
pub(crate) mod types;

pub use conversation::Conversation;
pub use record::{list_sessions, read_log, search, sql};
pub use types::{
    Answer, Config, ErrorKind, Event, HostTool, LogEntry, Risk, SearchHit, SessionSummary,
    StoreKind, ToleError, Usage,
};

//! The surface, in plain types: strings, integers, lists, options, structs and enums.

mod conversation;
mod record;
mod types;

pub use conversation::Conversation;
pub use record::{list_sessions, read_log};
pub use types::{
    Answer, Config, ErrorKind, Event, HostTool, LogEntry, Risk, SessionSummary, StoreKind,
    ToleError,
};

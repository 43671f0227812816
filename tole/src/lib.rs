//! A personal assistant whose conversations survive any crash and can be audited with SQL.
//!
//! This is the assistant that `tole chat` is, for any host. [`Settings`] describe an [`Assistant`],
//! which has a model, the built-in tools, memory, skills and undo. A [`Chat`] is one conversation
//! with it, a [`Command`] is what a person types after a slash, and [`Sessions`] lists, searches and
//! queries the record. A [`Conversation`] runs a chat on a thread of its own.
//!
//! ```no_run
//! use tole::{Assistant, Chat, Settings};
//!
//! let assistant = Assistant::new(Settings::of_user()?)?;
//! let mut chat = Chat::open(&assistant, "notes")?;
//! chat.resume()?; // Finishes whatever a crash interrupted.
//! let turn = chat.send("What is in @todo.txt?")?;
//! assert!(!turn.answer.is_empty());
//! # Ok::<(), tole::Error>(())
//! ```
//!
//! It prints nothing, and reads the user's settings only through [`Settings::of_user`] or
//! [`Settings::load`].
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod assistant;
mod attach;
mod backup;
mod chat;
mod client;
mod command;
mod conversation;
mod error;
#[cfg(feature = "flows")]
mod eval;
#[cfg(feature = "flows")]
mod flows;
mod host;
mod memory;
mod model;
mod nearest;
mod replay;
pub mod schedule;
#[cfg(feature = "mcp")]
mod servers;
pub mod sessions;
pub mod settings;
mod undo;
mod workspace;

pub use assistant::Assistant;
pub use attach::{
    composer::Composer,
    error::{AttachCause, AttachError},
    input::Input,
};
pub use chat::{
    handle::Chat,
    pick::Pick,
    released::ReleasedChat,
    replay::Replayed,
    status::{ChatStatus, TurnSummary},
};
pub use command::{
    error::CommandError,
    response::Response,
    table::{Command, CommandHelp},
};
pub use conversation::{handle::Conversation, host_tool::HostTool, update::Update};
pub use error::Error;
#[cfg(feature = "flows")]
pub use eval::{Baseline, EvalPlan, Evaluation, Side, Trial};
#[cfg(feature = "flows")]
pub use flows::Flows;
pub use replay::Exchange;
#[cfg(feature = "mcp")]
pub use servers::{ServerState, ServerStatus, ServerTool};
pub use sessions::Sessions;
pub use settings::Settings;
pub use tole_core::{Answer, Cancel, Event, Mode, Question, Risk, Steering, Tool, Turn};
#[cfg(feature = "schema")]
pub use tole_core::{FnTool, Schema};
pub use undo::Revert;

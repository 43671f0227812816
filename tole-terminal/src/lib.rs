//! tole at a terminal. This is the one library that prints.
//!
//! A [`Screen`] shows a session's events and asks its approval questions. Text from a model, a
//! tool or a file name passes through [`safe`] on its way, and a [`Style`] colours it only where
//! colour is wanted. [`Markdown`] renders a reply while it streams, and an [`Editor`] reads
//! messages, also during a turn. All of it is line-based, so the terminal's own scrollback keeps working.
//!
//! ```
//! use tole_core::{MemoryStore, Reply, ScriptedProvider, Session};
//! use tole_terminal::{Replies, Screen};
//!
//! let screen = Screen::new(Replies::Stream);
//! let shown = screen.clone();
//! let mut session = Session::builder()
//!     .provider(ScriptedProvider::new([Reply::text("**Hello.**")]))
//!     .approver(screen.approver(|_rules| Ok(())))
//!     .on_event(move |event| shown.show(event))
//!     .create(&MemoryStore::new())?;
//! let turn = session.send("Hi");
//! screen.finish();
//! assert_eq!(turn?.answer, "**Hello.**");
//! # Ok::<(), tole_core::Error>(())
//! ```

mod ask;
mod clipboard;
mod column;
mod editor;
mod external;
mod line;
mod markdown;
mod safe;
mod screen;
mod style;
mod tty;
mod typing;

pub use ask::{ask_afresh, ask_line, choose, confirm};
pub use clipboard::{Copied, copy};
pub use editor::Editor;
pub use external::edit_text;
pub use line::{Input, Line};
pub use markdown::Markdown;
pub use safe::{safe, safe_line};
pub use screen::{Replies, Screen, TurnSummary};
pub use style::Style;
pub use tty::restore_terminal;

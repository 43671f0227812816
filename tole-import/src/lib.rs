//! Reads other tools' conversation logs, and tole's own export, into sessions.
//!
//! An [`Importer`] tells the [`Format`] from the content, streams the file into a
//! [`Store`](tole_core::Store), and gives a [`Report`] of what it made and what it skipped. It runs
//! no call, takes no rule or workspace from a file, and never makes the same session twice.
//!
//! ```
//! use std::io::Cursor;
//!
//! use tole_core::MemoryStore;
//! use tole_import::{Format, Importer};
//!
//! let file = r#"[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]"#;
//! let store = MemoryStore::new();
//!
//! let first = Importer::new(&store).name("greeting").run(Cursor::new(file))?;
//! assert_eq!(first.format, Format::OpenAi);
//!
//! let again = Importer::new(&store).run(Cursor::new(file))?;
//! assert_eq!((again.sessions[0].id, again.sessions[0].is_new), (first.sessions[0].id, false));
//! # Ok::<(), tole_import::Error>(())
//! ```
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod detect;
mod earlier;
mod elements;
mod formats;
mod importer;
mod json;
mod report;
mod source;
mod target;
mod tree;
mod writer;

pub use importer::Importer;
pub use report::{Error, Format, Imported, Progress, Report};

//! The tools that read and change files.

pub(crate) mod change;
pub(crate) mod disk;
mod find;
pub(crate) mod format;
mod look_alike;
mod paths;
mod read;
pub(crate) mod text;
mod walk;
mod write;

pub(crate) use find::{ListFiles, SearchFiles};
pub(crate) use paths::is_open;
use paths::{locate, mark_key, plan_to_read, relocate};
pub(crate) use read::ReadFile;
pub(crate) use write::{Action, ChangeFile};

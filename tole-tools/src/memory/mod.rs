//! What the assistant remembers from one session to the next: a Markdown list of dated facts.

mod change;
mod fact;
mod file;
mod tool;

pub(crate) use change::MemoryChange;
pub use fact::Fact;
pub(crate) use file::FILE_NAME;
pub use file::{Memory, MemoryError};

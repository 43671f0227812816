//! Running a child that cannot wait for a person, flood the memory or outlive its host.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod group;
mod outcome;
mod program;
mod reader;
mod running;
mod tree;

pub use outcome::{Exit, Finished};
pub use program::Program;
pub(crate) use program::Started;
pub(crate) use reader::Reader;
pub use running::Running;

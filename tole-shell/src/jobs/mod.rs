//! What outlasts a command's call: the processes that go on, and output that is too long for a result.
//!
//! Each command writes to a [`Transcript`], which opens a `log` on disk once it has to. A command
//! that goes on is handed over to a `supervisor`. [`Jobs`] holds both for each session, and
//! `retention` bounds what all logs take together.

mod handle;
mod job;
mod log;
mod retention;
mod supervisor;
mod transcript;

pub use handle::Jobs;
pub(crate) use handle::RUNNING_MAX;
pub use job::Job;
pub(crate) use log::Page;
pub(crate) use supervisor::{Ending, Handover};
pub(crate) use transcript::Transcript;

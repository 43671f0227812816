//! The tools that run commands.

mod escalation;
mod execute;
mod job;
mod pipe_exit;
mod program_tools;
mod run_command;

pub use job::JobTool;
pub use program_tools::{Gh, Git};
pub use run_command::RunCommand;

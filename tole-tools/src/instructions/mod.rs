//! The system prompt, and the instruction files of a project.

mod nested;
mod prompt;

pub(crate) use nested::WithInstructions;
pub use prompt::Instructions;

//! Compiling a skill or a conversation into a flow: draft, review, try, repair, save.
//!
//! Like a run, a compilation resumes by starting over and taking each reply and each call's
//! result from the record.

mod brief;
mod compiler;
mod draft;
mod report;
mod review;
mod rounds;
mod samples;
mod save;
mod source;
mod trial;

pub use compiler::Compiler;
pub use report::{Compiled, CompiledNode, Tokens};
pub use source::Source;

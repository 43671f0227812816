//! Compiling a skill or a conversation into a flow: draft, review, try, repair, save.
//!
//! Like a run, a compilation resumes by starting over and taking each reply and each call's
//! result from the record.

mod brief;
mod compiler;
mod draft;
mod evidence;
mod provenance;
mod rehearsal;
mod report;
mod review;
mod rounds;
mod samples;
mod save;
mod skill;
mod source;
mod task;
mod trial;

pub use compiler::Compiler;
pub use report::{Compiled, CompiledNode, Tokens};
pub use source::Source;
pub use trial::Tested;

//! A flow's Python: running its functions, and checking them without running them.

mod contract;
mod worker;

pub(crate) use contract::{Outlines, mismatches, stub};
pub(crate) use worker::{Launch, Role, Worker};
